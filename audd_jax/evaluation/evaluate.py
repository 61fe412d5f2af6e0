"""Score a workdir's model on one split, and store the result beside it."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from audd_jax.startup import tune_process
from audd_jax.evaluation.health import collapse_warning
from audd_jax.evaluation.metrics import always_present_f1, f1_scores
from audd_jax.evaluation.protocol import default_split
from audd_jax.evaluation.scoring import score_frames
from audd_jax.evaluation.splits import Frames, refuse_leak, select, stored_name
from audd_jax.workdir.logs import read_metrics
from audd_jax.workdir.record import Record, read_record, read_seen
from audd_jax.workdir.trained_model import restore_model
from data_pipelines.atomic import write_text
from data_pipelines.aus import UNKNOWN, au_name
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
    record = read_record(workdir)
    config = record.config
    frames, split = held_out_frames(workdir, record, dataset_name, split, data_dir)
    dataset, labels = frames.dataset, frames.labels(config.aus)
    model = restore_model(workdir)
    predicted = score_frames(model.detector, model.params, frames)

    names = [au_name(au) for au in config.aus]
    stored_split = stored_name(dataset, split, config.fold)
    history = [row for row in read_metrics(workdir) if row["step"] <= model.step]
    result = {
        "format_version": FORMAT_VERSION,
        "dataset": dataset.name,
        "split": split,
        "stored_split": stored_split,
        "method": config.method,
        "step": model.step,
        "steps": config.steps,
        "selected_by": config.select_by,
        "frames": len(frames),
        "subjects": len(set(frames.column("subject"))),
        "unscored_frames": int((dataset.left_out["split"] == stored_split).sum()),
        **_per_au("f1", names, f1_scores(labels, predicted >= np.array(model.thresholds))),
        **_per_au("always_present_f1", names, always_present_f1(labels)),
        "collapse": collapse_warning(history, config.steps),
    }
    stem = workdir / "eval" / f"{dataset.name}-{split}"
    write_csv(_per_frame(frames, names, predicted, labels), Path(f"{stem}.csv"))
    write_text(Path(f"{stem}.json"), json.dumps(result, indent=2) + "\n")
    return result


def held_out_frames(
    workdir: Path, record: Record, name: str | None, split: str | None, data_dir: Path | None
) -> tuple[Frames, str]:
    """The labelled frames to score and their split's name, refusing any that training saw."""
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
    split = split or default_split(dataset, is_source=is_source)
    frames = select(dataset, config.fold, split).with_any_label(config.aus)
    if not len(frames):
        raise UserError(_nothing_to_score(dataset, split, config.aus))
    trained_on = [used for role, used in record.data.items() if role != "selection"]
    refuse_leak(frames, trained_on, read_seen(workdir))
    return frames, split


def _nothing_to_score(dataset: PreparedDataset, split: str, aus: tuple[int, ...]) -> str:
    if set(aus).isdisjoint(dataset.aus):
        wanted = " ".join(map(au_name, aus))
        return f"{dataset.name} has no labels for {wanted}. Choose another --dataset."
    stored = ", ".join(sorted(set(dataset.frames["split"])))
    return f"{dataset.name} has no labelled {split} frames. Choose a --split among {stored}."


def _per_au(metric: str, names: list[str], values: np.ndarray) -> Result:
    known = {name: None if np.isnan(v) else float(v) for name, v in zip(names, values, strict=True)}
    return {f"mean_{metric}": float(np.nanmean(values)), metric: known}


def _per_frame(
    frames: Frames, names: list[str], predicted: np.ndarray, labels: np.ndarray
) -> pd.DataFrame:
    places = pd.DataFrame({key: frames.column(key) for key in ("subject", "sequence", "frame")})
    truth = pd.DataFrame(labels, columns=names, dtype="Int8").mask(labels == UNKNOWN)
    scores = pd.DataFrame(predicted, columns=names)
    return pd.concat([places, scores, truth.add_suffix("_label")], axis=1)
