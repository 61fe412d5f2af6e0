"""A study's results, averaged over folds and seeds, with the paper's results beside them."""

import json
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from ml_collections import ConfigDict

from audd_jax.studies.grid import Run, Study
from audd_jax.studies.runner import distinct_runs, result_file
from audd_jax.tables import METHODS

PAPER_FIGURES = Path(__file__).with_name("paper_figures.csv")
OURS, PAPER = "ours", "paper"


@dataclass(frozen=True)
class Line:
    label: str
    origin: str  # OURS or PAPER
    f1: pd.Series  # per AU, and "mean"
    spread: pd.Series | None = None  # the sample standard deviation over seeds
    seeds: int = 0
    note: str = ""


@dataclass(frozen=True)
class Table:
    title: str
    lines: list[Line]


def summarise(study: Study, out: Path, left_out: list[Run]) -> list[Table]:
    """Returns one table for each pair of datasets that has a finished run."""
    skipped = {run.name for run in left_out}
    pairs: dict[tuple[str, str], list[Run]] = defaultdict(list)
    for run in study.runs:
        pairs[run.config.source, run.config.target].append(run)
    results = {
        run.name: json.loads(path.read_bytes())
        for run in distinct_runs(study)
        if run.name not in skipped and (path := result_file(study, run, out)).exists()
    }
    tables = []
    for (source, target), paired in pairs.items():
        rows = _rows(paired)
        lines = [line for label, runs in rows.items() if (line := _line(label, runs, results))]
        if not lines:
            continue
        scored = [results[r.name] for runs in rows.values() for r in runs if r.name in results]
        parts = ", ".join(sorted({result["stored_split"] for result in scored}))
        if scored[0]["split"] == "test":
            lines = _with_paper_figures(lines, paired[0].config)
        pair = " -> ".join(filter(None, (source, target)))
        tables.append(Table(f"{pair}: F1 (%) on {scored[0]['dataset']} {parts}", lines))
    return tables


def _rows(runs: list[Run]) -> dict[str, list[Run]]:
    """Groups a pair's runs by label: the method, and whatever else tells a row from others."""
    several_configs = len({run.origin for run in runs}) > 1
    rows = defaultdict(list)
    for run in runs:
        words = [run.config.method, *(f"{key}={value}" for key, value in run.settings.items())]
        rows[run.label or " ".join([run.origin, *words] if several_configs else words)].append(run)
    return rows


def _line(label: str, runs: list[Run], results: dict[str, dict]) -> Line | None:
    by_seed: dict[int, dict] = defaultdict(dict)
    for run in runs:
        by_seed[run.config.seed][run.config.fold] = results.get(run.name)
    # A seed counts only with all its folds, or rows would average different test subjects.
    whole = [list(folds.values()) for folds in by_seed.values() if all(folds.values())]
    if not whole:
        return None
    seeds = pd.DataFrame(
        pd.DataFrame([r["f1"] | {"mean": r["mean_f1"]} for r in folds], dtype=float).mean()
        for folds in whole
    )
    done = [result for folds in whole for result in folds]
    notes = []
    if len(whole) < len(by_seed):
        notes.append(f"{len(by_seed) - len(whole)} seeds unfinished")
    if collapsed := sum(bool(result["collapse"]) for result in done):
        notes.append(f"{collapsed} collapsed")
    if done[0]["selected_by"] != "last":
        notes.append("checkpoint chosen by target validation labels")
    if calibrated := sum(bool(result.get("calibrated_on")) for result in done):
        notes.append(f"{calibrated} with thresholds chosen by labels")
    spread = seeds.std() if len(seeds) > 1 else None
    return Line(label, OURS, seeds.mean(), spread, len(seeds), "; ".join(notes))


def _with_paper_figures(lines: list[Line], config: ConfigDict) -> list[Line]:
    """Puts each under our row of its method, then the other systems. Only for the same AUs."""
    printed = pd.read_csv(PAPER_FIGURES, comment="#").fillna({"target": ""}).set_index("method")
    same_aus = printed["aus"].isna() | (printed["aus"] == " ".join(map(str, config.aus)))
    printed = printed[
        (printed["source"] == config.source) & (printed["target"] == config.target) & same_aus
    ]
    only_means = printed["aus"].notna().any()
    printed = printed.drop(columns=["source", "target", "aus"]).dropna(axis=1, how="all")
    if not only_means and any(set(line.f1.index) != set(printed.columns) for line in lines):
        return lines
    theirs = {name: Line(f"{name} (paper)", PAPER, f1) for name, f1 in printed.iterrows()}
    beside = [each for line in lines for each in (line, theirs.get(line.label)) if each]
    others = [line for name, line in theirs.items() if name not in METHODS or only_means]
    return beside + [line for line in others if all(line is not each for each in beside)]
