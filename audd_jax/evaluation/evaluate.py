"""Score a workdir's model on one split, and store the result beside it."""

import errno
import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np

from audd_jax import hosts
from audd_jax.evaluation import metrics
from audd_jax.evaluation.predictions import Predictions, predict, result_files
from audd_jax.evaluation.resampling import f1_interval
from audd_jax.protocol import (
    Frames,
    default_test,
    in_splits,
    refuse_leak,
    scored_frames,
    stored_name,
)
from audd_jax.thresholds import CALIBRATION, ESTIMATED, read_calibration
from audd_jax.workdir.exported import open_model
from audd_jax.workdir.record import Record, is_workdir, read_seen
from audd_jax.workdir.trained_model import TrainedModel
from data_pipelines.atomic import CannotWrite, write_text
from data_pipelines.errors import UserError
from data_pipelines.registry import DEFAULT_DATA_DIR
from data_pipelines.spreadsheet import write_csv

FORMAT_VERSION = 1
Result = dict[str, Any]


def evaluate(
    name: str | Path,
    dataset_name: str | None = None,
    split: str | None = None,
    data_dir: Path | None = None,
    out: Path | None = None,
) -> Result:
    """Scores by default the target's test split, or the source's if the target has no labels.

    The results are stored in `out` if that is given, and otherwise only in a workdir.
    """
    model, workdir = open_model(name), Path(name)
    frames, split = held_out_frames(workdir, model.record, dataset_name, split, data_dir)
    results, per_frame = result_files(workdir, frames, split)
    if out:
        results, per_frame = out / results.name, out / per_frame.name
        if results.exists() or per_frame.exists():
            raise UserError(f"{out} has results for these frames already. Choose another --out.")
    predictions = predict(model, frames, split)
    result = summarise(model, predictions)
    if hosts.is_first() and (out or is_workdir(workdir)):
        with nullcontext() if out else unless_read_only(workdir):
            write_csv(predictions.table(), per_frame)
            write_result(results, result)
    return result


@contextmanager
def unless_read_only(workdir: Path) -> Iterator[None]:
    """Lets someone else's run be scored, though its results can't be stored beside it."""
    try:
        yield
    except CannotWrite as error:
        if error.errno not in (errno.EACCES, errno.EPERM, errno.EROFS):
            raise
        print(f"Note: {workdir} is read-only, so the results are not stored.", file=sys.stderr)


def summarise(model: TrainedModel, predictions: Predictions) -> Result:
    config, frames, names = model.record.config, predictions.frames, predictions.names
    labels, probabilities = predictions.labels, predictions.probabilities
    subjects, counts = predictions.by_subject()
    pooled = counts.sum(axis=0)
    left_out = in_splits(frames.dataset.left_out, frames.dataset, config, [predictions.split])
    auc, average_precision = metrics.ranking_scores(labels, probabilities)
    return {
        "format_version": FORMAT_VERSION,
        "dataset": frames.dataset.name,
        "split": predictions.split,
        "stored_split": stored_name(frames.dataset, predictions.split, config.fold),
        "method": config.method,
        "step": model.step,
        "steps": config.steps,
        "selected_by": config.select_by,
        "thresholds": dict(zip(names, model.thresholds.values, strict=True)),
        "thresholds_are": model.thresholds.origin,
        "estimated_on": config.target if model.thresholds.origin == ESTIMATED else None,
        "calibrated_on": (used := model.record.data.get(CALIBRATION))
        and {
            "dataset": used["dataset"],
            "subjects": used.get("subject_count", len(used["subjects"])),
        },
        "frames": len(frames),
        "subjects": len(subjects),
        "unscored_frames": int(left_out.sum()),
        **_with_mean("f1", names, metrics.f1_from_counts(pooled)),
        **_with_mean("always_present_f1", names, metrics.always_present_f1(labels)),
        **per_au("f1_interval", names, f1_interval(counts).T),
        **_with_mean("precision", names, metrics.precision(pooled)),
        **_with_mean("recall", names, metrics.recall(pooled)),
        **_with_mean("auc", names, auc),
        **_with_mean("average_precision", names, average_precision),
        "per_subject": {
            subject: _with_mean("f1", names, scores)
            for subject, scores in zip(subjects, metrics.f1_where_defined(counts), strict=True)
        },
        "collapse": model.warning,
        "fingerprint": predictions.fingerprint,
    }


def write_result(path: Path, result: Result) -> None:
    write_text(path, json.dumps(result, indent=2) + "\n")


def held_out_frames(
    workdir: Path, record: Record, name: str | None, split: str | None, data_dir: Path | None
) -> tuple[Frames, str]:
    """Returns the labelled frames to score and their split, refusing any that the model saw."""
    splits = [split] if split else []
    if not is_workdir(workdir):
        return _frames_for_an_export(record, name, splits, data_dir or DEFAULT_DATA_DIR)
    frames, split = scored_frames(record.config, record.alignment, name, splits, data_dir)
    trained_on = {role: used for role, used in record.data.items() if role != CALIBRATION}
    refuse_leak(frames, trained_on, read_seen(workdir))
    if calibration := read_calibration(workdir):
        seen = np.array(calibration.seen, frames.column("digest").dtype)
        refuse_leak(frames, {CALIBRATION: calibration.data}, seen, CALIBRATION)
    hosts.require_same(workdir.resolve(), frames.summary())
    return frames, split


def _frames_for_an_export(
    record: Record, name: str | None, splits: list[str], data_dir: Path
) -> tuple[Frames, str]:
    """An export knows its datasets by name alone, so of those only the test split is safe."""
    if not name:
        raise UserError("Say what to score with --dataset=NAME: this model is no workdir.")
    frames, split = scored_frames(record.config, record.alignment, name, splits, data_dir)
    is_own = name in [used["dataset"] for used in record.data.values()]
    if is_own and not np.isin(frames.rows, default_test(frames.dataset, record.config).rows).all():
        raise UserError(
            f"This model was made with {name}, so the result on {split} would be inflated. Leave "
            "out --split to score its test subjects."
        )
    refuse_leak(frames, record.data, np.array([], np.uint64))
    return frames, split


def per_au(metric: str, names: list[str], aus_then_mean: np.ndarray) -> Result:
    """Returns the keys `metric` and `mean_<metric>`, with None for NaN, which JSON lacks."""
    *values, mean = (None if np.isnan(value).any() else value.tolist() for value in aus_then_mean)
    return {f"mean_{metric}": mean, metric: dict(zip(names, values, strict=True))}


def _with_mean(metric: str, names: list[str], values: np.ndarray) -> Result:
    return per_au(metric, names, np.append(values, metrics.mean_over_aus(values)))
