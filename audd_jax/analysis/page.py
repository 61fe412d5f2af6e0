"""What the page is made of, and its HTML."""

from dataclasses import dataclass, field
from pathlib import Path

import jinja2
from matplotlib.figure import Figure

from audd_jax.analysis.figures.style import data_url
from audd_jax.analysis.runs import printable

_MARK = '<meta name="generator" content="audd report">'
_PIXELS_PER_INCH = 100


@dataclass(frozen=True)
class Table:
    header: list[str]
    rows: list[list[str]]
    text_columns: int = 1  # the others hold numbers
    folded: bool = False


@dataclass(frozen=True)
class Panel:
    title: str
    content: Figure | Table | str  # text says why there is no figure
    run: int | None = None  # its place among the runs, from 1, if it shows only one


@dataclass(frozen=True)
class Section:
    key: str  # its anchor, and the stem of its figures' files
    title: str
    explanation: str
    panels: list[Panel]
    warnings: list[str] = field(default_factory=list)


def render(title: str, sections: list[Section], *, faces: bool) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("audd_jax.analysis", "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["printable"] = printable
    environment.filters["data_url"] = data_url
    environment.filters["width"] = lambda figure: round(_PIXELS_PER_INCH * figure.get_figwidth())
    environment.tests["figure"] = lambda content: isinstance(content, Figure)
    template = environment.get_template("report.html")
    return template.render(mark=_MARK, title=title, sections=sections, faces=faces)


def is_report(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return _MARK.encode() in file.read(200)
