"""`audd report`: examine each run, and write one page that needs no other file."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure
from threadpoolctl import threadpool_limits

from audd_jax.analysis.figures.style import report_style, save
from audd_jax.analysis.findings import examine
from audd_jax.analysis.page import Section, is_report, render
from audd_jax.analysis.runs import open_runs
from audd_jax.analysis.sections import build_sections
from data_pipelines.atomic import write_text
from data_pipelines.errors import UserError
from data_pipelines.progress import progress_bar


def write_report(
    workdirs: Sequence[Path],
    out: Path,
    *,
    faces: bool = True,
    figures: Path | None = None,
    dataset_name: str | None = None,
    split: str | None = None,
    data_dir: Path | None = None,
) -> None:
    """The workdirs are only read. `figures` is a folder for each figure as PDF and PNG."""
    _check_destinations(out, figures)
    runs = open_runs(workdirs, dataset_name, split, data_dir)
    with (
        # On problems this small, scikit-learn's threads spin: ten times slower on a busy machine.
        threadpool_limits(1),
        report_style(),
        progress_bar(None, "", len(runs), unit="run", delay=0) as progress,
    ):
        findings = []
        for run in runs:
            progress.set_description(run.name, refresh=False)
            findings.append(examine(run, announce=progress.set_postfix_str))
            progress.update()
        progress.set_postfix_str("drawing")
        sections = build_sections(findings, faces=faces)
        title = runs[0].name if len(runs) == 1 else f"{len(runs)} runs"
        page = render(f"AU detection report: {title}", sections, faces=faces)
        _check_destinations(out, figures)  # minutes may have passed
        if figures is not None:
            _save_figures(sections, figures, numbered=len(runs) > 1)
    write_text(out, page)


def _check_destinations(out: Path, figures: Path | None) -> None:
    if out.exists() and not is_report(out):
        raise UserError(f"{out} exists and is not an earlier report. Choose another --out.")
    # Figures left from another report could be other runs', or hold faces that this one omits.
    if figures is not None and figures.exists() and (figures.is_file() or any(figures.iterdir())):
        raise UserError(
            f"{figures} is not an empty folder. Remove it, or choose another --figures."
        )


def _save_figures(sections: list[Section], folder: Path, *, numbered: bool) -> None:
    for section in sections:
        for panel in section.panels:
            if isinstance(panel.content, Figure):
                run = f"-{panel.run}" if numbered and panel.run else ""
                save(panel.content, folder, f"{section.key}{run}")
