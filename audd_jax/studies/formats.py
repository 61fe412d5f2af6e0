"""A study's tables as Markdown, CSV, LaTeX and a picture."""

import re
from pathlib import Path

import pandas as pd

from audd_jax.studies.summary import OURS, Line, Table
from data_pipelines.atomic import atomic_path, write_text
from data_pipelines.errors import escaped
from data_pipelines.spreadsheet import write_csv

CAPTION = (
    "Frames are pooled within a fold and folds are averaged; then mean ± standard deviation over "
    "seeds. A gain is in mean F1 with the same seeds, and has its 95% interval over them. "
    "Rows marked (paper) are the figures that the method's authors printed, not ours."
)
_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_LATEX |= {"±": r"$\pm$", "<": "$<$", ">": "$>$", "->": r"$\rightarrow$", "|": "$|$"}
_LATEX |= {mark: f"{{{mark}}}" for mark in "[]*"}  # after \\ or a rule, these would be its options


def write_tables(tables: list[Table], stem: Path) -> None:
    write_text(Path(f"{stem}.md"), markdown(tables))
    write_text(Path(f"{stem}.tex"), latex(tables))
    write_csv(_long_form(tables), Path(f"{stem}.csv"))
    _draw(tables, Path(f"{stem}.png"))


def markdown(tables: list[Table]) -> str:
    def escape(text: str) -> str:
        return re.sub(r"[\\|*`\[\]<&]", r"\\\g<0>", text)

    blocks = []
    for table in tables:
        header, *rows = _cells(table)
        grid = [header, ["---"] * len(header), *rows]
        body = "\n".join(f"| {' | '.join(map(escape, row))} |" for row in grid)
        blocks.append(f"### {escape(escaped(table.title))}\n\n{body}\n\n")
    return "".join(blocks) + CAPTION + "\n"


def latex(tables: list[Table]) -> str:
    def escape(text: str) -> str:
        return re.sub(r"->|[\\~^±<>|&%$#_{}[\]*]", lambda m: _LATEX.get(m[0], f"\\{m[0]}"), text)

    blocks = ["% Needs the booktabs and graphicx packages."]
    for table in tables:
        cells = _cells(table)
        header, *rows = (" & ".join(map(escape, row)) + r" \\" for row in cells)
        blocks += [
            r"\begin{table*}",
            rf"\caption{{{escape(f'{escaped(table.title)}. {CAPTION}')}}}",
            rf"\resizebox{{\linewidth}}{{!}}{{\begin{{tabular}}{{l{'r' * (len(cells[0]) - 1)}}}",
            *(r"\toprule", header, r"\midrule", *rows, r"\bottomrule"),
            r"\end{tabular}}",
            r"\end{table*}",
        ]
    return "\n".join(blocks) + "\n"


def _cells(table: Table) -> list[list[str]]:
    columns = [*sorted({au for line in table.lines for au in line.f1.index} - {"mean"}), "mean"]

    def figure(line: Line, column: str) -> str:
        if pd.isna(line.f1.get(column)):
            return "-"
        spread = "" if line.spread is None else f" ± {line.spread[column]:.1f}"
        return f"{line.f1[column]:.1f}{spread}"

    def gain(line: Line) -> str:
        interval = " ({:+.1f} to {:+.1f})".format(*line.interval) if line.interval else ""
        return "-" if line.gain is None else f"{line.gain:+.1f}{interval}"

    rows = [
        [
            escaped(f"{line.label} ({line.note})" if line.note else line.label),
            *(figure(line, column) for column in columns),
            str(line.seeds or "-"),
            gain(line),
        ]
        for line in table.lines
    ]
    return [["Method", *columns, "Seeds", escaped(f"Gain on {table.baseline}")], *rows]


def _long_form(tables: list[Table]) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "table": table.title,
            "method": line.label,
            "origin": line.origin,
            "au": au,
            "f1": round(f1, 2),
            "sd": None if line.spread is None else round(line.spread[au], 2),
            "seeds": line.seeds,
            "note": line.note,
        }
        | (_gain_columns(line) if au == "mean" else {})
        for table in tables
        for line in table.lines
        for au, f1 in line.f1.dropna().items()
    )


def _gain_columns(line: Line) -> dict[str, float | None]:
    values = line.gain, *(line.interval or (None, None))
    columns = zip(("gain", "gain_low", "gain_high"), values, strict=True)
    return {name: value and round(value, 2) for name, value in columns}


def _draw(tables: list[Table], path: Path) -> None:
    from matplotlib.figure import Figure

    heights = [len(table.lines) + 3 for table in tables]
    figure = Figure(figsize=(8, 0.25 * sum(heights) + 0.4), layout="constrained")
    panels = figure.subplots(len(tables), squeeze=False, height_ratios=heights)[:, 0]
    for axes, table in zip(panels, tables, strict=True):
        for row, line in enumerate(table.lines):
            spread = None if line.spread is None else line.spread["mean"]
            style = {"color": "C0"} if line.origin == OURS else {"color": "grey", "mfc": "white"}
            axes.errorbar(line.f1["mean"], row, xerr=spread, fmt="o", capsize=3, **style)
        labels = [line.label for line in table.lines]
        axes.set_yticks(range(len(labels)), labels, parse_math=False)
        axes.set_ylim(len(labels) - 0.4, -0.6)
        axes.set_title(table.title, parse_math=False, fontsize="medium")
        axes.grid(axis="x", alpha=0.3)
    panels[-1].set_xlabel("mean F1, with the standard deviation over seeds")
    with atomic_path(path) as partial:
        figure.savefig(partial, dpi=min(120, 30_000 / figure.get_figheight()))
