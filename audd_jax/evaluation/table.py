"""Results as tables: the paper's F1 per AU with its mean, and the further metrics."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from audd_jax.evaluation.evaluate import Result
from audd_jax.evaluation.resampling import FEWEST_SUBJECTS
from audd_jax.thresholds import FIXED, THRESHOLD
from data_pipelines.errors import escaped

FURTHER_METRICS = {
    "precision": "precision",
    "recall": "recall",
    "AUC": "auc",
    "average precision": "average_precision",
}
_PRINTED_SUBJECTS = 20
_NO_INTERVAL = f"An interval needs at least {FEWEST_SUBJECTS} subjects."


def format_result(result: Result) -> str:
    f1 = {
        result["method"]: cells(result, "f1"),
        "always present": cells(result, "always_present_f1"),
    }
    further = _ends(result, "f1_interval", "F1, 95% interval")
    further |= {title: cells(result, metric) for title, metric in FURTHER_METRICS.items()}
    further[f"threshold ({result['thresholds_are']})"] = threshold_cells(result)
    subjects = subject_rows(result)
    shown = dict(list(subjects.items())[:_PRINTED_SUBJECTS])
    cut = f" ({len(shown)} of {len(subjects):,}; the JSON file has all)" * (shown != subjects)
    lines = [
        f"F1 (%) on {_tested(result)}",
        _text(f1),
        _unscored(result),
        "",
        _text(further),
        "Frames are pooled. "
        + ("The interval resamples subjects." if result["mean_f1_interval"] else _NO_INTERVAL),
        "",
        f"F1 (%) per subject, lowest first{cut}",
        _text(shown),
    ]
    return "\n".join(lines + cautions(result))


def format_comparison(result: Result) -> str:
    rows = {"A": cells(result, "f1"), "B": cells(result, "against_f1")}
    rows["A - B"] = cells(result, "difference", "+.1f")
    rows |= _ends(result, "difference_interval", "95% interval", "+.1f")
    rows["p"] = cells(result, "difference_p", ".4f")
    lines = [
        f"Paired F1 (%) on {result['dataset']} {result['split']}: {result['frames']:,} frames of "
        f"{result['subjects']} subjects",
        f"A is {escaped(result['workdir'])}, with {result['thresholds_are']} thresholds",
        f"B is {escaped(result['against'])}, with {result['against_thresholds_are']} thresholds",
        _text(rows),
        *([] if result["mean_difference_interval"] else [_NO_INTERVAL]),
        "This compares two trained models. It does not cover how runs vary with the seed.",
    ]
    return "\n".join(lines)


def _tested(result: Result) -> str:
    part = "" if result["stored_split"] == result["split"] else f" ({result['stored_split']})"
    return (
        f"{result['dataset']} {result['split']}{part}: {result['frames']:,} frames of "
        f"{result['subjects']} subjects, at step {result['step']:,} of {result['steps']:,}"
    )


def cautions(result: Result) -> list[str]:
    """Returns what a reader of the results must know."""
    lines = []
    if result["selected_by"] != "last":
        lines.append("The checkpoint was chosen with the target's validation labels.")
    if result["estimated_on"] not in (None, result["dataset"]):
        lines.append(
            f"The thresholds were estimated for {result['estimated_on']}, not for these frames."
        )
    unset = [name for name, value in result["thresholds"].items() if value == THRESHOLD]
    if unset and result["thresholds_are"] != FIXED:
        lines.append(f"Too little was known to set the threshold of {' '.join(unset)}: it is 0.5.")
    if used := result["calibrated_on"]:
        lines.append(
            f"Thresholds were chosen with the labels of {used['subjects']} other subjects of "
            f"{used['dataset']}."
        )
    if result["collapse"]:
        lines.append(f"WARNING: {escaped(result['collapse'])}")
    return list(map(escaped, lines))


def cells(result: Result, metric: str, style: str = ".1f") -> dict[str, str]:
    """Returns one row, by AU and then the mean."""
    return {name: _cell(value, style) for name, value in _values(result, metric).items()}


def threshold_cells(result: Result) -> dict[str, str]:
    return {name: f"{value:.3f}" for name, value in result["thresholds"].items()} | {"mean": ""}


def subject_rows(result: Result) -> dict[str, dict[str, str]]:
    """Puts the lowest mean first, and last those who have none."""
    ordered = sorted(
        result["per_subject"].items(),
        key=lambda item: (item[1]["mean_f1"] is None, item[1]["mean_f1"]),
    )
    return {subject: cells(scores, "f1") for subject, scores in ordered}


def _unscored(result: Result) -> str:
    return (
        f"{result['unscored_frames']:,} labelled frames could not be scored "
        "(no face, unreadable or missing)."
    )


def _values(result: Result, metric: str) -> dict[str, Any]:
    return result[metric] | {"mean": result[f"mean_{metric}"]}


def _cell(value: float | list[float] | None, style: str) -> str:
    if isinstance(value, list):
        return " to ".join(format(end, style) for end in value)
    return "-" if value is None else format(value, style)


def _ends(result: Result, metric: str, title: str, style: str = ".1f") -> dict[str, dict[str, str]]:
    """Gives an interval two rows, which keeps ten AUs within a terminal's width."""
    intervals = _values(result, metric).items()
    return {
        f"{title} {word}": {name: _cell(ends and ends[end], style) for name, ends in intervals}
        for end, word in enumerate(("from", "to"))
    }


def _text(rows: Mapping[str, Mapping[str, str]]) -> str:
    names = list(map(escaped, rows))
    return pd.DataFrame(list(rows.values()), index=names).to_string(col_space=6)
