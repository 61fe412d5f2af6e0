"""Which files are photos and which are videos, and finding them in a folder."""

import os
from collections.abc import Iterator
from pathlib import Path, PurePath

# HEIC can't be decoded. It is listed so that it is reported as unreadable, not passed over.
PHOTO_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".tif", ".tiff", ".webp", ".avif"}
    | {".pgm", ".ppm", ".heic", ".heif"}
)
VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".wmv", ".mpg", ".mpeg", ".mts", ".m2ts"}
    | {".ts", ".flv", ".3gp", ".ogv", ".mxf", ".gif"}
)


def is_photo(path: PurePath) -> bool:
    return path.suffix.lower() in PHOTO_SUFFIXES


def is_video(path: PurePath) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES


def is_hidden(name: str) -> bool:
    """True of what operating systems leave behind, such as `.DS_Store` and `._0001.jpg`."""
    return name.startswith(".") or name == "__MACOSX"


def walk(root: Path) -> Iterator[tuple[Path, list[str]]]:
    """Each visible folder under `root` and its visible files, sorted. Links are followed once."""
    seen = set()
    for folder, subfolders, names in os.walk(root, followlinks=True, onerror=_raise_unless_locked):
        if (real := os.path.realpath(folder)) in seen:
            subfolders.clear()
            continue
        seen.add(real)
        subfolders[:] = sorted(name for name in subfolders if not is_hidden(name))
        yield Path(folder), sorted(name for name in names if not is_hidden(name))


def files_under(root: Path) -> Iterator[Path]:
    return (folder / name for folder, names in walk(root) for name in names)


def _raise_unless_locked(error: OSError) -> None:
    # The top of an external disk holds folders that only the system may open.
    if Path(error.filename).name not in {"lost+found", "System Volume Information", "$RECYCLE.BIN"}:
        raise error
