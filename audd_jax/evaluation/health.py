"""Noticing a run that has stopped learning, from the validation rows of its log."""

import sys
from pathlib import Path

from audd_jax.workdir.logs import Row, read_metrics
from audd_jax.workdir.record import RUN_FILE, read_record
from audd_jax.workdir.trained_model import preferred_steps

_CLEAR_LEAD = 10.0  # points of F1
_REMEDIES = "a lower learning rate or, when adapting, a longer source_only_share"


def collapse_warning(rows: list[Row], steps: int) -> str | None:
    validations = [row for row in rows if "validation_f1" in row]
    if not validations:
        return None
    last, best = validations[-1], max(validations, key=lambda row: row["validation_f1"])
    now, peak, floor = last["validation_f1"], best["validation_f1"], last["always_present_f1"]
    # Most of a clear lead over the trivial answer has been lost.
    if peak - floor > _CLEAR_LEAD and now - floor < (peak - floor) / 2:
        return (
            f"Training has collapsed: validation F1 fell from {peak:.1f} at step {best['step']} "
            f"to {now:.1f} at step {last['step']} (always answering present scores {floor:.1f}). "
            f"Try {_REMEDIES}."
        )
    if last["step"] == steps and now <= floor:
        return (
            f"Training collapsed or never learnt: validation F1 is {now:.1f}, and always answering "
            f"present scores {floor:.1f}. Try more steps, {_REMEDIES}."
        )
    return None


def collapse_by(workdir: Path, step: int, steps: int) -> str | None:
    """The warning for the checkpoint of `step`, whatever happened after it."""
    return collapse_warning([row for row in read_metrics(workdir) if row["step"] <= step], steps)


def warn_if_collapsed(model_name: str) -> None:
    """Such a model fills a table with figures that mean nothing. Only a workdir can tell."""
    workdir = Path(model_name).expanduser()
    if not (workdir / RUN_FILE).is_file():
        return
    config = read_record(workdir).config
    if warning := collapse_by(workdir, preferred_steps(workdir, config)[0], config.steps):
        print(f"audd: warning: {workdir}: {warning}", file=sys.stderr)
