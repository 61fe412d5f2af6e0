"""Choose each AU's threshold on a few labelled subjects of the new domain."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

from audd_jax.evaluation.evaluate import labelled_frames
from audd_jax.evaluation.metrics import f1_scores
from audd_jax.evaluation.mixture import logits_of
from audd_jax.evaluation.scoring import score_frames
from audd_jax.startup import tune_process
from audd_jax.workdir.calibration import CALIBRATION_FILE, Calibration, write_calibration
from audd_jax.workdir.record import read_record
from audd_jax.workdir.trained_model import restore_as_trained
from data_pipelines.aus import UNKNOWN, au_name
from data_pipelines.errors import UserError

FEWEST_EXAMPLES = 10  # of an AU present, and of it absent
_CANDIDATES = 200
_SOFTNESS = 0.2  # in standard deviations of the AU's logits


def calibrate(
    workdir: Path,
    dataset_name: str | None,
    splits: list[str],
    data_dir: Path | None,
    *,
    overwrite: bool,
) -> pd.DataFrame:
    """Stores the thresholds in `workdir`, and returns what changed for each AU."""
    tune_process()
    record = read_record(workdir)
    if (workdir / CALIBRATION_FILE).exists() and not overwrite:
        raise UserError(f"{workdir} is calibrated already. Add --overwrite to replace that.")
    frames, _ = labelled_frames(record, dataset_name or record.config.target, splits, data_dir)
    for role, used in record.data.items():
        shared = set(used["subjects"]).intersection(frames.column("subject"))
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
    model = restore_as_trained(workdir)
    probabilities = score_frames(model.detector, model.params, frames)
    thresholds = np.array(model.thresholds)
    for au in np.flatnonzero(enough):
        thresholds[au] = best_threshold(labels[:, au], probabilities[:, au])
    chosen = {name: value for name, value, ok in zip(names, thresholds, enough, strict=True) if ok}
    seen = np.unique(frames.column("digest")).tolist()
    write_calibration(workdir, Calibration(model.step, chosen, frames.describe(), seen))
    columns = {
        "present": present,
        "absent": absent,
        "calibrated": np.where(enough, "yes", "too few"),
        "threshold before": np.round(model.thresholds, 3),
        "threshold now": thresholds.round(3),
        "F1 before": f1_scores(labels, probabilities >= model.thresholds).round(1),
        "F1 now": f1_scores(labels, probabilities >= thresholds).round(1),
    }
    return pd.DataFrame(columns, index=names)


def best_threshold(labels: np.ndarray, probabilities: np.ndarray) -> float:
    """By an F1 with soft decisions: the plain one peaks wherever a few subjects happen to lie."""
    known = labels != UNKNOWN
    logits, present = logits_of(probabilities[known]), labels[known] == 1
    candidates, softness = np.linspace(logits.min(), logits.max(), _CANDIDATES), logits.std()

    def soft_f1(threshold: float) -> float:
        said = expit((logits - threshold) / max(_SOFTNESS * softness, 1e-6))
        return 2 * said[present].sum() / (said.sum() + present.sum())

    return round(float(expit(max(candidates, key=soft_f1))), 6)
