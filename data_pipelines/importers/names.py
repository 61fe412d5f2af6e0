"""Tell which video a person means, who may have written its name on another machine."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import takewhile
from os.path import abspath
from pathlib import PurePosixPath

from data_pipelines.errors import UserError
from data_pipelines.media.kinds import is_video
from data_pipelines.storage.index import person


def as_path(written: str) -> PurePosixPath:
    return PurePosixPath(written.replace("\\", "/"))


class VideoNames:
    """Finds a video by its path, its file name or its name without the suffix, in any case."""

    def __init__(self, videos: Iterable[str]) -> None:
        self._by_name, self._by_stem = defaultdict(list), defaultdict(list)
        for video in videos:
            self._by_name[_folded(video).name].append(video)
            self._by_stem[_stem(_folded(video))].append(video)

    def find(self, written: str, place: str) -> str | None:
        path = _folded(written)
        # Coders often work on a converted copy, which has another suffix.
        videos = self._by_name.get(path.name) or self._by_stem.get(_stem(path), [])

        def shared_folders(video: str) -> int:
            return _shared_start([each.parent.parts[::-1] for each in (path, _folded(video))])

        most = max(map(shared_folders, videos), default=0)
        best = [video for video in videos if shared_folders(video) == most]
        if len(best) > 1:
            raise UserError(
                f"{place}: '{written}' could be {best[0]} or {best[1]}; write it with its folder "
                "and suffix"
            )
        return best[0] if best else None


def short_names(videos: Iterable[str]) -> dict[str, str]:
    """Returns each video's path below the folder that holds them all."""
    parts = {video: as_path(abspath(video)).parts for video in videos}  # noqa: PTH100  (no links)
    shared = _shared_start([path[:-1] for path in parts.values()])
    return {video: "/".join(path[shared:]) for video, path in parts.items()}


def _shared_start(paths: list[tuple[str, ...]]) -> int:
    levels = zip(*paths, strict=False)
    return len(list(takewhile(lambda names: len(set(names)) == 1, levels)))


def _stem(path: PurePosixPath) -> str:
    return path.stem if is_video(path) else path.name


def _folded(written: str) -> PurePosixPath:
    return as_path(person(written))
