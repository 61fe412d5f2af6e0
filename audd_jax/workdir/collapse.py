"""What a run's logged validations say against its model."""

from audd_jax.workdir.logs import Row
from data_pipelines.errors import UserError

LEAST_RESPONSE = 50.0
_USUAL_RATES = 1.0, 90.0  # of the commonest AU
_CLEAR_LEAD = 10.0  # points of F1
_REMEDIES = "a lower learning rate or, when adapting, a longer source_only_share"


class Collapsed(UserError):
    """Training was stopped, and its last healthy checkpoint kept."""


def validations(rows: list[Row]) -> list[Row]:
    """Returns those since any phase that began by discarding what the model had learnt."""
    restart = max((row["step"] for row in rows if row.get("restarted")), default=0)
    return [row for row in rows if "validation_f1" in row and row["step"] >= restart]


def fall(validated: list[Row]) -> str | None:
    """Says so if the last validation has lost most of a clear lead over the trivial answer."""
    if not validated:
        return None
    last, best = validated[-1], max(validated, key=lambda row: row["validation_f1"])
    now, peak, floor = last["validation_f1"], best["validation_f1"], last["always_present_f1"]
    if peak - floor <= _CLEAR_LEAD or now - floor >= (peak - floor) / 2:
        return None
    return (
        f"Training has collapsed: validation F1 fell from {peak:.1f} at step {best['step']} "
        f"to {now:.1f} at step {last['step']} (always answering present scores {floor:.1f}). "
        f"Try {_REMEDIES}."
    )


def collapse_warning(rows: list[Row], steps: int) -> str | None:
    """Judges the model of the last validation in `rows`, in a run of so many `steps`."""
    if not (validated := validations(rows)):
        return None
    last = validated[-1]
    now, floor = last["validation_f1"], last["always_present_f1"]
    if last["step"] == steps and now <= floor and not fall(validated):
        return (
            f"Training collapsed or never learnt: validation F1 is {now:.1f}, and always answering "
            f"present scores {floor:.1f}. Try more steps, {_REMEDIES}."
        )
    if fall(validated) or "target_response" not in last:
        return fall(validated)
    return target_warning(last["target_response"], last["target_commonest"])


def target_warning(response: float, commonest: float) -> str | None:
    """Takes two percentages of the health check."""
    if response < LEAST_RESPONSE:
        sign = f"responds only {response:.0f}% as much as on the source"
    elif not _USUAL_RATES[0] <= commonest <= _USUAL_RATES[1]:
        sign = f"finds its commonest AU in {commonest:.0f}% of the frames"
    else:
        return None
    return (
        f"On the target the model {sign}. Unless those faces really are so, it has collapsed "
        "there: do not use its output before checking it on labelled frames."
    )


def known_against(rows: list[Row], step: int, steps: int) -> str | None:
    """Returns the warning that goes wherever the checkpoint of `step` is used."""
    if own := collapse_warning([row for row in rows if row["step"] <= step], steps):
        return own
    later = fall(validations(rows))
    return later and f"This model is from step {step} of {steps}, before a collapse. {later}"
