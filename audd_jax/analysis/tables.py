"""The report's tables."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from audd_jax.analysis.findings import Findings, Scores
from audd_jax.analysis.page import Panel, Table
from audd_jax.analysis.samples import Mistakes
from audd_jax.evaluation.comparison import paired, why_unpaired
from audd_jax.evaluation.health import Health
from audd_jax.evaluation.metrics import mean_over_aus
from audd_jax.evaluation.table import FURTHER_METRICS, cells, subject_rows, threshold_cells
from audd_jax.settings.loading import flatten, relevant
from data_pipelines.aus import au_name

_ALWAYS_SHOWN = ("method", "source", "target", "fold", "seed")


def settings(runs: list[Findings]) -> Table:
    """Tabulates what each run is, and every setting that differs and can change a result."""
    configs = [flatten(found.run.record.config) for found in runs]
    for config in configs:  # a page that is passed on should not show the user's folders
        config |= {key: Path(config[key]).name for key in ("pretrained", "init_from")}
    read = {key for found in runs for key in relevant(found.run.record.config)}
    differing = [
        key
        for key in sorted(read - {*_ALWAYS_SHOWN, "steps"})
        if any(config.get(key) != configs[0].get(key) for config in configs)
    ]
    rows = [
        [
            found.run.name,
            *(str(config[key]) or "-" for key in _ALWAYS_SHOWN),
            f"{found.step:,} of {config['steps']:,}",
            *("-" if config.get(key) in ("", None) else str(config[key]) for key in differing),
        ]
        for found, config in zip(runs, configs, strict=True)
    ]
    return Table(["run", *_ALWAYS_SHOWN, "step", *differing], rows, text_columns=4)


def score_panels(scored: Mapping[str, Scores]) -> Iterator[Panel]:
    """Runs share a table only if they were tested on the same frames and AUs."""
    groups: list[dict[str, Scores]] = []
    for name, scores in scored.items():
        group = next((group for group in groups if _alike(scores, *group.values())), None)
        if group is None:
            groups.append(group := {})
        group[name] = scores
    for group in groups:
        yield from _group_panels(group)


def health(found: Health, aus: tuple[int, ...]) -> Table:
    results = {
        "health": found.score,
        "F1 on the source": found.source_f1,
        "response": found.response,
        "variance within people": found.within_people,
        "target frames predicted present": found.predicted_present,
    }
    rows = [
        [title, *(f"{value:.0f}".replace("nan", "-") for value in (*each, mean_over_aus(each)))]
        for title, each in results.items()
    ]
    return Table(["%", *map(au_name, aus), "mean"], rows)


def mistake_list(mistakes: list[Mistakes], *, folded: bool) -> Table:
    origins = ("subject", "sequence", "frame")
    rows = [
        [
            au_name(found.au),
            "missed" if found.missed else "false alarm",
            *(str(found.frames.column(key)[index]) for key in origins),
            f"{probability:.3f}",
        ]
        for found in mistakes
        for index, probability in enumerate(found.probabilities)
    ]
    return Table(["AU", "error", *origins, "probability"], rows, text_columns=4, folded=folded)


def _alike(scores: Scores, member: Scores, *_: Scores) -> bool:
    ours, theirs = scores.predictions, member.predictions
    return not why_unpaired(ours.frames, ours.aus, theirs.frames, theirs.aus)


def _group_panels(group: Mapping[str, Scores]) -> Iterator[Panel]:
    (first_name, first), *others = group.items()
    columns, shared = [*first.predictions.names, "mean"], first.result

    def row(title: str, values: Mapping[str, str], *more: str) -> list[str]:
        return [title, *(values[column] for column in columns), *more]

    f1 = [
        row(name, cells(scores.result, "f1"), cells(scores.result, "f1_interval")["mean"])
        for name, scores in group.items()
    ]
    f1.append(row("always present", cells(shared, "always_present_f1"), ""))
    title = (
        f"F1 (%) on {shared['dataset']} {shared['stored_split']}: {shared['frames']:,} frames of "
        f"{shared['subjects']} subjects"
    )
    if shared["unscored_frames"]:
        title += f"; {shared['unscored_frames']:,} more could not be scored"
    yield Panel(title, Table(["run", *columns, "95% interval"], f1))

    differences = []
    for name, scores in others:
        result = paired(scores.predictions, first.predictions)
        interval = cells(result, "difference_interval", "+.1f")["mean"]
        p_value = cells(result, "difference_p", ".4f")["mean"]
        differences.append(row(name, cells(result, "difference", "+.1f"), interval, p_value))
    if differences:
        header = ["run", *columns, "95% interval", "p"]
        yield Panel(f"Paired difference from {first_name}", Table(header, differences))

    metrics = {"F1, 95% interval": "f1_interval"} | FURTHER_METRICS
    for name, scores in group.items():
        rows = [row(title, cells(scores.result, metric)) for title, metric in metrics.items()]
        origin = scores.result["thresholds_are"]
        rows.append(row(f"threshold ({origin})", threshold_cells(scores.result)))
        yield Panel(f"{name}: further metrics", Table(["", *columns], rows, folded=bool(others)))
        rows = [row(*subject) for subject in subject_rows(scores.result).items()]
        yield Panel(f"{name}: F1 per subject", Table(["subject", *columns], rows, folded=True))
