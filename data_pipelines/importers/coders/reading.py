"""What the reader of each format is given, and what it fills in."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from data_pipelines.errors import UserError
from data_pipelines.importers.coders.facs import Mark
from data_pipelines.importers.names import as_path


class Videos(NamedTuple):
    """The videos that coders' files may be about: those on disk, or those of a table."""

    find: Callable[[str, Path], str | None]  # from a name, and the file in which it is written
    length: Callable[[str], float]  # in seconds


@dataclass
class Reading:
    videos: Videos
    marks: list[Mark] = field(default_factory=list)
    # Ordered sets, for the user to check.
    not_facs: dict[str, None] = field(default_factory=dict)
    points: dict[str, None] = field(default_factory=dict)
    missing: dict[str, None] = field(default_factory=dict)
    _found: dict[tuple[str, Path], str | None] = field(default_factory=dict)
    _folders: dict[str, tuple[str, str]] = field(default_factory=dict)

    def video(self, written: str, file: Path) -> str | None:
        """Returns the video that a file names. One that names none is called as its video is."""
        written = written or str(file.with_suffix(""))
        if (written, file) not in self._found:
            self._found[written, file] = video = self.videos.find(written, file)
            if video is None:
                self.missing[as_path(written).name] = None
            elif written != str(file.with_suffix("")):
                self._refuse_namesake(video, written, file)
        return self._found[written, file]

    def _refuse_namesake(self, video: str, written: str, file: Path) -> None:
        """With p02/cam.mp4 missing, its codes must not land on p01/cam.mp4."""
        if (folder := as_path(written).parent.name.casefold()) not in ("", ".."):
            first_folder, first = self._folders.setdefault(video, (folder, written))
            if first_folder != folder:
                raise UserError(
                    f"{file}: '{written}' and '{first}' would both be {video}; add the missing "
                    "video, or leave its codes out"
                )
