"""Where each input's table and overlay go, and what an earlier or another command has done of it.

Every input gets a table and a note of its own, so an input is the unit of resuming and of sharing.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path

from audd_jax.inference.inputs import Input
from audd_jax.inference.note import Note, text_sha256
from data_pipelines.atomic import remove_scratch, writing
from data_pipelines.errors import UserError
from data_pipelines.locks import claimed


@dataclass(frozen=True, eq=False)
class Task:
    source: Input
    table: Path
    overlay: Path | None
    stamp: str  # of the input as it was before it was read

    @property
    def overlay_name(self) -> str | None:
        """Returns the overlay as a note names it, which still holds when both are moved."""
        return os.path.relpath(self.overlay, self.table.parent) if self.overlay else None

    def owns_overlay(self, note: Note | None) -> bool:
        return note is not None and note["overlay"] == self.overlay_name


def parts_folder(out: Path) -> Path:
    return out.with_name(f"{out.name}.parts")


def plan(
    inputs: list[Input], out: Path | None, out_dir: Path | None, overlay: Path | None
) -> list[Task]:
    """Subfolders and suffixes are kept, so that two inputs never share a table or an overlay."""
    files = {each: each.path.parent.resolve() / each.path.name for each in inputs if each.path}
    root = os.path.commonpath([path.parent for path in files.values()] or [Path()])
    folder = out_dir or parts_folder(out or Path())
    tasks: dict[object, Task] = {}
    for source in inputs:
        place = files[source].relative_to(root) if source in files else None
        # A part's name must not depend on the other inputs, which may change before a resume.
        part = f"{Path(source.name).name[:40]}.{text_sha256([source.name])[:12]}"
        table = folder / f"{place if out_dir and place else part}.csv"
        suffix = "mp4" if source.is_video else "jpg"
        picture = overlay / f"{place}.overlay.{suffix}" if overlay and place else None
        tasks.setdefault(place or source, Task(source, table, picture, _stamp(source)))
    return list(tasks.values())


def _stamp(source: Input) -> str:
    facts: tuple[int, ...] = ()
    if source.path:
        with suppress(OSError):  # reading it reports that
            status = source.path.stat()
            facts = status.st_size, status.st_mtime_ns
    return text_sha256([source.name, *map(str, facts)])


@contextmanager
def claim(table: Path, *, wait: bool = False) -> Iterator[bool]:
    """Tells whether this process alone may write a table. What a killed one left is removed."""
    with writing(table):
        table.parent.mkdir(parents=True, exist_ok=True)
        with claimed(table.with_name(f".{table.name}.lock"), wait=wait) as is_ours:
            if is_ours:
                remove_scratch(table.parent, table)
            yield is_ours


@contextmanager
def sole_writer(out: Path | None) -> Iterator[None]:
    with claim(out) if out else nullcontext(True) as is_ours:
        if not is_ours:
            raise UserError(
                f"{out}: another `audd predict` is writing it; choose another --out, or share the "
                "work with --out-dir"
            )
        yield
