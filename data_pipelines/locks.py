"""Keep a second writer out of a folder, and a writer away from a dataset that a run is reading."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock

from data_pipelines.errors import UserError


@contextmanager
def exclusive(lock_file: Path, refusal: str) -> Iterator[None]:
    try:
        lock = filelock.FileLock(lock_file).acquire(blocking=False)
    except filelock.Timeout:
        # Without flock the file itself is the lock, and other nodes can't tell that its owner died.
        raise UserError(f"{refusal} If it was killed, delete {lock_file}.") from None
    with lock:
        yield


@contextmanager
def claimed(lock_file: Path, *, wait: bool = False) -> Iterator[bool]:
    """Tells whether this process got the lock, and then leaves no file behind."""
    try:
        lock = filelock.FileLock(lock_file).acquire(blocking=wait)
    except filelock.Timeout:
        yield False
        return
    with lock:
        try:
            yield True
        finally:
            # While it is held: filelock gives nobody a lock on a file that has been unlinked.
            with suppress(OSError):
                lock_file.unlink()


@contextmanager
def being_read(path: Path) -> Iterator[None]:
    """Marks a file for `is_being_read`. Any number of processes may, without the right to write."""
    with path.open("rb") as file:
        with suppress(OSError):  # some file systems have no flock
            _flock(file.fileno(), shared=True)
        yield


def is_being_read(path: Path) -> bool:
    try:
        with path.open("r+b") as file:  # NFS gives an exclusive lock only to a writer
            _flock(file.fileno(), shared=False)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def _flock(descriptor: int, *, shared: bool) -> None:
    if sys.platform != "win32":
        import fcntl

        fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
