"""Score a workdir's model on one split, and store the result beside it."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from audd_jax import hosts
from audd_jax.evaluation import metrics
from audd_jax.evaluation.health import collapse_by
from audd_jax.evaluation.predictions import Predictions, predict, result_files
from audd_jax.evaluation.protocol import default_split
from audd_jax.evaluation.resampling import f1_interval
from audd_jax.evaluation.splits import Frames, refuse_leak, select, stored_name
from audd_jax.startup import tune_process
from audd_jax.workdir.calibration import ROLE, read_calibration
from audd_jax.workdir.record import Record, read_record, read_seen
from audd_jax.workdir.trained_model import ESTIMATED, TrainedModel, restore_model
from data_pipelines.atomic import write_text
from data_pipelines.aus import au_name
from data_pipelines.errors import UserError
from data_pipelines.spreadsheet import write_csv
from data_pipelines.storage.dataset import PreparedDataset, open_dataset

FORMAT_VERSION = 1
Result = dict[str, Any]


def evaluate(
    workdir: Path,
    dataset_name: str | None = None,
    split: str | None = None,
    data_dir: Path | None = None,
) -> Result:
    """By default on the target's test split, or the source's if the target has no labels."""
    tune_process()
    frames, split = held_out_frames(workdir, read_record(workdir), dataset_name, split, data_dir)
    model = restore_model(workdir)
    predictions = predict(model, frames, split)
    result = summarise(workdir, model, predictions)
    if hosts.is_first():
        figures, per_frame = result_files(workdir, frames, split)
        write_csv(predictions.table(), per_frame)
        write_result(figures, result)
    return result


def summarise(workdir: Path, model: TrainedModel, predictions: Predictions) -> Result:
    config, frames, names = model.record.config, predictions.frames, predictions.names
    labels, probabilities = predictions.labels, predictions.probabilities
    subjects, counts = predictions.by_subject()
    pooled = counts.sum(axis=0)
    stored_split = stored_name(frames.dataset, predictions.split, config.fold)
    return {
        "format_version": FORMAT_VERSION,
        "dataset": frames.dataset.name,
        "split": predictions.split,
        "stored_split": stored_split,
        "method": config.method,
        "step": model.step,
        "steps": config.steps,
        "selected_by": config.select_by,
        "thresholds": dict(zip(names, model.thresholds, strict=True)),
        "thresholds_are": model.thresholds_are,
        "estimated_on": config.target if model.thresholds_are == ESTIMATED else None,
        "calibrated_on": (used := model.record.data.get(ROLE))
        and {"dataset": used["dataset"], "subjects": len(used["subjects"])},
        "frames": len(frames),
        "subjects": len(subjects),
        "unscored_frames": int((frames.dataset.left_out["split"] == stored_split).sum()),
        **_with_mean("f1", names, metrics.f1_from_counts(pooled)),
        **_with_mean("always_present_f1", names, metrics.always_present_f1(labels)),
        **per_au("f1_interval", names, f1_interval(counts).T),
        **_with_mean("precision", names, metrics.precision(pooled)),
        **_with_mean("recall", names, metrics.recall(pooled)),
        **_with_mean("auc", names, metrics.roc_auc(labels, probabilities)),
        **_with_mean("average_precision", names, metrics.average_precision(labels, probabilities)),
        "per_subject": {
            subject: _with_mean("f1", names, scores)
            for subject, scores in zip(subjects, metrics.f1_where_defined(counts), strict=True)
        },
        "collapse": collapse_by(workdir, model.step, config.steps),
        "fingerprint": predictions.fingerprint,
    }


def write_result(path: Path, result: Result) -> None:
    write_text(path, json.dumps(result, indent=2) + "\n")


def held_out_frames(
    workdir: Path, record: Record, name: str | None, split: str | None, data_dir: Path | None
) -> tuple[Frames, str]:
    """The labelled frames to score and their split's name, refusing any that the model saw."""
    frames, split = labelled_frames(record, name, [split] if split else [], data_dir)
    refuse_leak(frames, record.data, read_seen(workdir))
    if calibration := read_calibration(workdir):
        seen = np.array(calibration.seen, frames.column("digest").dtype)
        refuse_leak(frames, {ROLE: calibration.data}, seen, ROLE)
    hosts.require_same(workdir.resolve(), frames.describe())
    return frames, split


def labelled_frames(
    record: Record, name: str | None, splits: list[str], data_dir: Path | None
) -> tuple[Frames, str]:
    """Those that the run's model can score, by default of the test split; and the splits' name."""
    config = record.config
    data_dir = data_dir or Path(config.data_dir)
    dataset = open_dataset(data_dir, name or config.target or config.source)
    if not name and not dataset.aus:
        dataset = open_dataset(data_dir, config.source)
    if dataset.alignment != record.alignment:
        raise UserError(
            f"{dataset.name} is aligned {dataset.alignment} but the model was trained on "
            f"{record.alignment}. Prepare it the same way."
        )
    is_source = config.target not in ("", dataset.name) and dataset.name == config.source
    splits = splits or [default_split(dataset, is_source=is_source)]
    for split in splits:
        if not len(select(dataset, config.fold, split).with_any_label(config.aus)):
            raise UserError(_nothing_to_score(dataset, split, config.aus))
    return select(dataset, config.fold, *splits).with_any_label(config.aus), "+".join(splits)


def _nothing_to_score(dataset: PreparedDataset, split: str, aus: tuple[int, ...]) -> str:
    if set(aus).isdisjoint(dataset.aus):
        wanted = " ".join(map(au_name, aus))
        return f"{dataset.name} has no labels for {wanted}. Choose another --dataset."
    stored = ", ".join(sorted(set(dataset.frames["split"])))
    return f"{dataset.name} has no labelled {split} frames. Choose a --split among {stored}."


def per_au(metric: str, names: list[str], aus_then_mean: np.ndarray) -> Result:
    """The keys `metric` and `mean_<metric>`. JSON has no NaN, so what is undefined is None."""
    *values, mean = (None if np.isnan(value).any() else value.tolist() for value in aus_then_mean)
    return {f"mean_{metric}": mean, metric: dict(zip(names, values, strict=True))}


def _with_mean(metric: str, names: list[str], values: np.ndarray) -> Result:
    return per_au(metric, names, np.append(values, metrics.mean_over_aus(values)))
