"""Which files are photos and which are videos, and finding them in a folder."""

import os
import sys
import unicodedata
from collections.abc import Callable, Iterator
from pathlib import Path, PurePath

from data_pipelines.media.errors import Locked

PHOTO_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".apng", ".bmp", ".tif", ".tiff", ".webp"}
    | {".avif", ".pgm", ".ppm", ".pnm", ".heic", ".heif", ".hif"}
)
VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".qt", ".avi", ".divx", ".mkv", ".webm", ".wmv", ".asf", ".flv"}
    | {".f4v", ".3gp", ".3g2", ".ogv", ".mxf", ".gif", ".rm", ".rmvb", ".nut", ".y4m"}
    | {".mpg", ".mpeg", ".mpe", ".mts", ".m2ts", ".m2t", ".ts", ".mod", ".tod", ".vob", ".vro"}
    | {".dv", ".dif", ".h264", ".264", ".h265", ".265", ".hevc", ".m1v", ".m2v", ".mjpeg", ".mjpg"}
)
# The top of an external disk holds folders that only the system may open.
_SYSTEM_FOLDERS = frozenset({"lost+found", "System Volume Information", "$RECYCLE.BIN"})


def is_photo(path: PurePath) -> bool:
    return path.suffix.lower() in PHOTO_SUFFIXES


def is_video(path: PurePath) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES


def is_hidden(name: str) -> bool:
    """True of what operating systems leave behind, such as `.DS_Store` and `._0001.jpg`."""
    return name.startswith(".") or name == "__MACOSX"


def as_on_disk(path: Path) -> Path:
    """Returns the path in the Unicode form that exists: a Mac saves `é` as `e` and an accent."""
    if str(path).isascii() or os.path.lexists(path):
        return path
    found = Path()
    for part in path.parts:
        spellings = (part, unicodedata.normalize("NFC", part), unicodedata.normalize("NFD", part))
        if not (existing := [name for name in spellings if os.path.lexists(found / name)]):
            return path
        found /= existing[0]
    return found


def _warn(folder: Path) -> None:
    print(f"audd: warning: {Locked(folder)}", file=sys.stderr)


def walk(root: Path, on_locked: Callable[[Path], None] = _warn) -> Iterator[tuple[Path, list[str]]]:
    """Each visible folder under `root` and its visible files, sorted. Links are followed once.

    A subfolder that can't be opened is given to `on_locked`, and the others are still searched.
    """

    def pass_over(folder: Path) -> None:
        if folder == root:
            raise Locked(root)
        if folder.name not in _SYSTEM_FOLDERS:
            on_locked(folder)

    seen = set()
    for folder, subfolders, names in os.walk(
        root, followlinks=True, onerror=lambda error: pass_over(Path(error.filename))
    ):
        if (real := os.path.realpath(folder)) in seen:
            subfolders.clear()
        elif not os.access(folder, os.X_OK):  # its names can be listed, but no file opened
            subfolders.clear()
            pass_over(Path(folder))
        else:
            seen.add(real)
            subfolders[:] = sorted(name for name in subfolders if not is_hidden(name))
            yield Path(folder), sorted(name for name in names if not is_hidden(name))


def files_under(root: Path, on_locked: Callable[[Path], None] = _warn) -> Iterator[Path]:
    return (folder / name for folder, names in walk(root, on_locked) for name in names)
