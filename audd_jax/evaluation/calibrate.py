"""Choose each AU's threshold on a few labelled subjects of the new domain."""

from pathlib import Path

import numpy as np
import pandas as pd

from audd_jax.evaluation.metrics import f1_scores
from audd_jax.evaluation.scoring import score_frames
from audd_jax.protocol import among, scored_frames
from audd_jax.thresholds import CALIBRATION_FILE, Calibration, best_threshold, write_calibration
from audd_jax.workdir.record import read_record
from audd_jax.workdir.trained_model import restore_model
from data_pipelines.aus import au_name
from data_pipelines.errors import UserError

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
    record = read_record(workdir)
    if (workdir / CALIBRATION_FILE).exists() and not overwrite:
        raise UserError(f"{workdir} is calibrated already. Add --overwrite to replace that.")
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
    names, labels = list(map(au_name, record.config.aus)), frames.labels(record.config.aus)
    present, absent = (labels == 1).sum(axis=0), (labels == 0).sum(axis=0)
    enough = np.minimum(present, absent) >= FEWEST_EXAMPLES
    if not enough.any():
        raise UserError(
            f"No AU is present in {FEWEST_EXAMPLES} of these {len(frames):,} frames and absent in "
            f"{FEWEST_EXAMPLES}. Label more, or name more with --split."
        )
    model = restore_model(workdir, calibrated=False)
    probabilities = score_frames(model.detector, model.params, frames)
    thresholds = np.array(model.thresholds.values)
    for au in np.flatnonzero(enough):
        thresholds[au] = best_threshold(labels[:, au], probabilities[:, au])
    chosen = {name: value for name, value, ok in zip(names, thresholds, enough, strict=True) if ok}
    seen = frames.hashes().tolist()
    write_calibration(workdir, Calibration(model.step, chosen, frames.summary(), seen))
    columns = {
        "present": present,
        "absent": absent,
        "calibrated": np.where(enough, "yes", "too few"),
        "threshold before": np.round(model.thresholds.values, 3),
        "threshold now": thresholds.round(3),
        "F1 before": f1_scores(labels, probabilities >= model.thresholds.values).round(1),
        "F1 now": f1_scores(labels, probabilities >= thresholds).round(1),
    }
    return pd.DataFrame(columns, index=names)
