"""A folder of results, which appears whole and never replaces a file that a person has touched."""

import json
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from audd_jax.inference.note import file_sha256
from data_pipelines.atomic import atomic_path
from data_pipelines.errors import UserError
from data_pipelines.media.kinds import files_under

FORMAT_VERSION = 1
NOTE_FILE = "settings.json"


def check_free(folder: Path, *, overwrite: bool) -> None:
    if folder.exists() and not folder.is_dir():
        raise UserError(f"{folder}: is a file; name a folder with --out")
    if not folder.exists() or not any(folder.iterdir()):
        return
    written = {}
    with suppress(OSError, ValueError, KeyError, TypeError):
        written = dict(json.loads((folder / NOTE_FILE).read_bytes())["files"])
    if not written:
        raise UserError(f"{folder}: holds other files; name a new folder with --out")
    if not overwrite:
        raise UserError(f"{folder}: exists already; add --overwrite or write elsewhere")
    # A coder may have corrected the ELAN files where they lie.
    for path in sorted(folder.rglob("*")):
        name = path.relative_to(folder).as_posix()
        is_ours = name == NOTE_FILE or path.name == ".DS_Store" or path.is_dir()
        if not is_ours and (name not in written or written[name] != file_sha256(path)):
            raise UserError(f"{path}: was added or changed since; move it, or write elsewhere")


@contextmanager
def results_folder(folder: Path, settings: Mapping[str, Any], *, overwrite: bool) -> Iterator[Path]:
    """Yields a folder to fill, which then takes the place of `folder`."""
    with atomic_path(folder.resolve()) as partial:
        partial.mkdir()
        yield partial
        files = {
            path.relative_to(partial).as_posix(): file_sha256(path) for path in files_under(partial)
        }
        note = {"format_version": FORMAT_VERSION, **settings, "files": files}
        (partial / NOTE_FILE).write_text(json.dumps(note, indent=2) + "\n", encoding="utf-8")
        check_free(folder, overwrite=overwrite)
        if folder.exists():
            shutil.rmtree(folder.resolve())
