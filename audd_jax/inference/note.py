"""The note beside a table: `aus.csv.json` says what made `aus.csv`, and from which inputs."""

import hashlib
import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from data_pipelines.errors import UserError

FORMAT_VERSION = 1
Note = dict[str, Any]
# Two tables of one input are the same if their notes agree in these.
SETTINGS = ("version", "model_sha256", "thresholds", "precision", "aligned", "face", "people")
_ALWAYS = {*SETTINGS, "model", "inputs_sha256", "table_sha256", "counts", "errors", "overlay"}


def note_path(table: Path) -> Path:
    return table.with_name(f"{table.name}.json")


def read_note(table: Path) -> Note | None:
    """Returns None if the table has no note, or the file of that name is something else."""
    try:
        note = json.loads(note_path(table).read_bytes())
        if (version := note["format_version"]) > FORMAT_VERSION:
            raise UserError(
                f"{note_path(table)}: has format version {version}, and this release reads up to "
                f"{FORMAT_VERSION}; upgrade audd-jax"
            )
    except (FileNotFoundError, LookupError, TypeError, ValueError):
        return None
    return note if note.keys() >= _ALWAYS else None


def publish(note: Note, table: Path, scratch: Path, new_table: Path | None = None) -> Note:
    """Moves a note into place and then its table, so that no table of ours is ever without one."""
    if new_table:
        note = note | {"table_sha256": file_sha256(new_table)}
    note = {"format_version": FORMAT_VERSION} | note
    (scratch / "note").write_text(json.dumps(note, indent=2) + "\n", encoding="utf-8")
    (scratch / "note").replace(note_path(table))
    if new_table:
        new_table.replace(table)
    return note


def other_settings(note: Note, wanted: Note) -> list[str]:
    return [key.removesuffix("_sha256") for key in SETTINGS if note[key] != wanted[key]]


def why_outdated(table: Path, note: Note | None, wanted: Note) -> str | None:
    """Returns why a table is not the one that `wanted` describes, or None if it is."""
    if note is None or not table.is_file():
        return "exists already"
    if changed := other_settings(note, wanted):
        return f"was made with other settings ({', '.join(changed)})"
    if note["inputs_sha256"] != wanted["inputs_sha256"]:
        return "was made from other inputs, or they have changed since"
    if note["table_sha256"] != file_sha256(table):
        return "has been changed since it was made"
    return None


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def text_sha256(texts: Iterable[str]) -> str:
    return hashlib.sha256(b"\0".join(map(os.fsencode, texts))).hexdigest()
