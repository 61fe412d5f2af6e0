"""A study's results, averaged over folds and seeds, with the paper's results beside them."""

import json
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd
from ml_collections import ConfigDict
from scipy.special import stdtrit

from audd_jax.studies.grid import Run, Study
from audd_jax.studies.runner import distinct_runs, result_file
from audd_jax.tables import METHODS

PAPER_FIGURES = Path(__file__).with_name("paper_figures.csv")
OURS, PAPER, TRIVIAL = "ours", "paper", "trivial"


@dataclass(frozen=True)
class Line:
    label: str
    origin: str  # OURS, PAPER or TRIVIAL
    f1: pd.Series  # per AU, and "mean"
    spread: pd.Series | None = None  # the sample standard deviation over seeds
    seeds: int = 0
    note: str = ""
    means: pd.Series | None = None  # by seed
    gain: float | None = None  # in mean F1, over the table's baseline with the same seeds
    interval: tuple[float, float] | None = None  # of the gain: 95%, by Student's t over seeds


@dataclass(frozen=True)
class Table:
    title: str
    lines: list[Line]
    baseline: str = ""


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
        # The first row without adaptation or, failing that, the first row.
        baseline = min(lines, key=lambda line: rows[line.label][0].config.method != "source")
        lines = [line if line is baseline else _against(line, baseline) for line in lines]
        trivial = _by_seed(rows[baseline.label], results, "always_present_f1").iloc[0]
        scored = [results[r.name] for runs in rows.values() for r in runs if r.name in results]
        parts = ", ".join(sorted({result["stored_split"] for result in scored}))
        if scored[0]["split"] == "test":
            lines = _with_paper_figures(lines, paired[0].config)
        pair = " -> ".join(filter(None, (source, target)))
        title = f"{pair}: F1 (%) on {scored[0]['dataset']} {parts}"
        tables.append(
            Table(title, [*lines, Line("always present", TRIVIAL, trivial)], baseline.label)
        )
    return tables


def _rows(runs: list[Run]) -> dict[str, list[Run]]:
    """Groups a pair's runs by label: the method, and whatever else tells a row from others."""
    several_configs = len({run.origin for run in runs}) > 1
    same_aus = len({run.config.aus for run in runs}) == 1  # the columns then name them
    rows = defaultdict(list)
    for run in runs:
        keys = [key for key in run.settings if key != "aus" or not same_aus]
        words = [run.config.method, *(f"{key}={run.settings[key]}" for key in keys)]
        rows[run.label or " ".join([run.origin, *words] if several_configs else words)].append(run)
    return rows


def _by_seed(runs: list[Run], results: dict[str, dict], metric: str) -> pd.DataFrame:
    """A seed counts only with all its folds, or rows would average different test subjects."""
    by_seed: dict[int, dict] = defaultdict(dict)
    for run in runs:
        result = results.get(run.name)
        scores = result and result[metric] | {"mean": result[f"mean_{metric}"]}
        by_seed[run.config.seed][run.config.fold] = scores
    whole = {seed: list(folds.values()) for seed, folds in by_seed.items() if all(folds.values())}
    return pd.DataFrame({seed: pd.DataFrame(whole[seed], dtype=float).mean() for seed in whole}).T


def _against(line: Line, baseline: Line) -> Line:
    assert line.means is not None and baseline.means is not None
    if (gains := (line.means - baseline.means).dropna()).empty:
        return line
    gain, half = gains.mean(), stdtrit(len(gains) - 1, 0.975) * gains.sem()
    return replace(line, gain=gain, interval=(gain - half, gain + half) if len(gains) > 1 else None)


def _line(label: str, runs: list[Run], results: dict[str, dict]) -> Line | None:
    if (seeds := _by_seed(runs, results, "f1")).empty:
        return None
    done = [results[run.name] for run in runs if run.config.seed in seeds.index]
    notes = []
    if unfinished := len({run.config.seed for run in runs}) - len(seeds):
        notes.append(f"{unfinished} seeds unfinished")
    if collapsed := sum(bool(result["collapse"]) for result in done):
        notes.append(f"{collapsed} collapsed")
    if done[0]["selected_by"] != "last":
        notes.append("checkpoint chosen by target validation labels")
    if calibrated := sum(bool(result.get("calibrated_on")) for result in done):
        notes.append(f"{calibrated} with thresholds chosen by labels")
    spread = seeds.std() if len(seeds) > 1 else None
    return Line(label, OURS, seeds.mean(), spread, len(seeds), "; ".join(notes), seeds["mean"])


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
