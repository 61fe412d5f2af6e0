"""Choose each AU's threshold on a few labelled subjects of the new domain."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from audd_jax.evaluation.metrics import f1_scores
from audd_jax.evaluation.scoring import score_model
from audd_jax.protocol import Frames, among, default_test, scored_frames, select
from audd_jax.thresholds import (
    CALIBRATION,
    CALIBRATION_FILE,
    Calibration,
    best_threshold,
    write_calibration,
)
from audd_jax.workdir.exported import open_model
from audd_jax.workdir.record import Record, is_workdir, read_record
from audd_jax.workdir.trained_model import TrainedModel, restore_model
from data_pipelines.aus import au_name
from data_pipelines.errors import UserError
from data_pipelines.registry import DEFAULT_DATA_DIR

FEWEST_EXAMPLES = 10  # of an AU present, and of it absent


def calibrate(
    workdir: Path,
    dataset_name: str | None,
    splits: list[str],
    data_dir: Path | None,
    *,
    overwrite: bool,
) -> pd.DataFrame:
    """Stores the thresholds in `workdir`, and returns what changed for each AU."""
    if (workdir / CALIBRATION_FILE).exists() and not overwrite:
        raise UserError(f"{workdir} is calibrated already. Add --overwrite to replace that.")
    frames = _untrained_frames(read_record(workdir), dataset_name, splits, data_dir)
    model = restore_model(workdir, calibrated=False)
    calibration, changes = _choose(model, frames)
    write_calibration(workdir, calibration)
    return changes


def calibrated_copy(
    name: str, dataset_name: str | None, splits: list[str], data_dir: Path | None
) -> tuple[TrainedModel, pd.DataFrame]:
    """Returns any model with new thresholds, for an export, and what changed for each AU."""
    is_run = is_workdir(Path(name))
    if not is_run and not dataset_name:
        raise UserError("Name the labelled subjects with --dataset=NAME: this model is no workdir.")
    model = open_model(name)
    record, folder = model.record, data_dir or (None if is_run else DEFAULT_DATA_DIR)
    frames = _untrained_frames(record, dataset_name, splits, folder)
    dataset = frames.dataset
    # An export knows its datasets by name alone, so only their splits can keep people apart.
    if np.isin(frames.rows, default_test(dataset, record.config).rows).any():
        raise UserError(
            f"{' '.join(splits)} holds test subjects of {dataset.name}, and `audd eval` would "
            "later score the new model on them. Choose --split val, or --split train val."
        )
    taught = [used["dataset"] for role, used in record.data.items() if role.startswith("labelled")]
    held_out = np.isin(frames.rows, select(dataset, record.config, "val").rows).all()
    if not is_run and dataset.name in taught and not held_out:
        raise UserError(
            f"The model was trained on {dataset.name}, so only its val subjects give thresholds "
            "that hold for others. Choose --split val."
        )
    calibration, changes = _choose(model, frames)
    # An AU with too few examples keeps a threshold that the earlier data chose.
    data = {
        f"{role} earlier" if role.startswith(CALIBRATION) else role: used
        for role, used in record.data.items()
    }
    thresholds = calibration.applied(model.thresholds, record.config.aus, model.step, Path(name))
    record = replace(record, data=data | {CALIBRATION: calibration.data})
    return replace(model, record=record, thresholds=thresholds), changes


def _untrained_frames(
    record: Record, dataset_name: str | None, splits: list[str], data_dir: Path | None
) -> Frames:
    name = dataset_name or record.config.target
    frames, _ = scored_frames(record.config, record.alignment, name, splits, data_dir)
    for role, used in record.data.items():
        shared = among(frames.column("subject"), used["subjects"])
        if role.startswith("labelled") and used["dataset"] == frames.dataset.name and shared:
            raise UserError(
                f"The model was trained on the labels of subject {min(shared)} of "
                f"{used['dataset']}, so thresholds chosen there would not hold for others. "
                "Choose another --split."
            )
    return frames


def _choose(model: TrainedModel, frames: Frames) -> tuple[Calibration, pd.DataFrame]:
    aus = model.record.config.aus
    names, labels = list(map(au_name, aus)), frames.labels(aus)
    present, absent = (labels == 1).sum(axis=0), (labels == 0).sum(axis=0)
    enough = np.minimum(present, absent) >= FEWEST_EXAMPLES
    if not enough.any():
        raise UserError(
            f"No AU is present in {FEWEST_EXAMPLES} of these {len(frames):,} frames and absent in "
            f"{FEWEST_EXAMPLES}. Label more, or name more with --split."
        )
    probabilities = score_model(model, frames)
    thresholds = np.array(model.thresholds.values)
    for au in np.flatnonzero(enough):
        thresholds[au] = best_threshold(labels[:, au], probabilities[:, au])
    chosen = {name: value for name, value, ok in zip(names, thresholds, enough, strict=True) if ok}
    calibration = Calibration(model.step, chosen, frames.summary(), frames.hashes().tolist())
    columns = {
        "present": present,
        "absent": absent,
        "calibrated": np.where(enough, "yes", "too few"),
        "threshold before": np.round(model.thresholds.values, 3),
        "threshold now": thresholds.round(3),
        "F1 before": f1_scores(labels, probabilities >= model.thresholds.values).round(1),
        "F1 now": f1_scores(labels, probabilities >= thresholds).round(1),
    }
    return calibration, pd.DataFrame(columns, index=names)
