"""Outputs that appear whole or not at all."""

import errno
import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from data_pipelines.errors import UserError

_PARTIAL = ".partial-"
_REMEDIES = {
    **dict.fromkeys([errno.ENOSPC, errno.EDQUOT, errno.EFBIG], "make room, or write elsewhere"),
    **dict.fromkeys([errno.EACCES, errno.EPERM, errno.EROFS], "write elsewhere"),
}


class CannotWrite(UserError, OSError):
    """The disk is full, or the folder is read-only."""


@contextmanager
def writing(destination: Path) -> Iterator[None]:
    """Names `destination` in a failure to write, where the system names no file or a hidden one."""
    try:
        yield
    except OSError as error:
        if isinstance(error, CannotWrite) or error.errno not in _REMEDIES:
            raise
        if _is_partial(destination):  # whoever made the scratch folder knows the real name
            raise
        # The block may read other files too, and a refusal to open one of those is its own.
        if error.filename and not _is_near(Path(error.filename), destination):
            raise
        named = CannotWrite(
            f"{destination}: can't be written ({error.strerror}); {_REMEDIES[error.errno]}"
        )
        named.errno = error.errno
        raise named from error


def _is_near(path: Path, destination: Path) -> bool:
    path, destination = path.absolute(), destination.absolute()
    is_hidden = _is_partial(path) or path.name == f".{destination.name}.lock"
    return is_hidden or destination.is_relative_to(path) or path.is_relative_to(destination)


def _is_partial(path: Path) -> bool:
    return any(part.startswith(_PARTIAL) for part in path.parts)


@contextmanager
def atomic_path(destination: Path) -> Iterator[Path]:
    """Yield a path to write a file or folder at; it becomes `destination` if the block succeeds."""
    with writing(destination):
        destination.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=_PARTIAL, dir=destination.parent) as scratch:
            partial = Path(scratch) / destination.name
            yield partial
            partial.replace(destination)


@contextmanager
def scratch_folder(folder: Path, owner: Path) -> Iterator[Path]:
    """Yields an empty hidden folder in `folder`, for the process that holds the lock on `owner`.

    Its name is always the same, so the next process removes what a killed one left.
    """
    scratch = remove_scratch(folder, owner)
    scratch.mkdir(parents=True)
    try:
        yield scratch
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def remove_scratch(folder: Path, owner: Path) -> Path:
    name = hashlib.sha256(os.fsencode(os.path.relpath(owner, folder))).hexdigest()[:16]
    shutil.rmtree(scratch := folder / f"{_PARTIAL}{name}", ignore_errors=True)
    return scratch


def write_text(destination: Path, text: str) -> None:
    with atomic_path(destination) as partial:
        partial.write_text(text, encoding="utf-8")
