"""A folder of unlabelled photos and videos. Each file is a subject, and all are for training."""

from pathlib import Path

import numpy as np

from data_pipelines.errors import UserError
from data_pipelines.importers.listing import Frame, Listing, Picture, printable, some_of
from data_pipelines.media.errors import Unreadable
from data_pipelines.media.kinds import as_on_disk, files_under, is_photo, is_video
from data_pipelines.media.photos import has_pages
from data_pipelines.progress import progress_bar
from data_pipelines.storage.dataset import is_prepared


def list_frames(source: Path, fps: float) -> Listing:
    """`source` is a folder or one file. Videos give `fps` frames a second, or all with 0."""
    if not (source := as_on_disk(source)).exists():
        raise UserError(f"{source}: no such folder or file; check the path")
    root = source if source.is_dir() else source.parent
    locked: list[Path] = []
    files = list(files_under(source, locked.append)) if source.is_dir() else [source]
    # With the data folder inside `source`, contact sheets would be taken for photos.
    prepared = {folder for folder in {path.parent for path in files} if is_prepared(folder)}
    files = [path for path in files if path.parent not in prepared]

    frames, others = [], []
    for path in progress_bar(files, "Listing", unit="file"):
        name, location = printable(path.relative_to(root).as_posix()), str(path.absolute())
        if is_video(path) or has_pages(path):
            frames += [
                Frame(name, name, number, "train", Picture(location, video_frame=number))
                for number in _sampled_frames(path, fps)
            ]
        elif is_photo(path):
            frames.append(Frame(name, name, 1, "train", Picture(location)))
        else:
            others.append(name)
    if not frames:
        raise UserError(f"{source}: no photos or videos here; name a folder that holds some")
    notes = [f"Not photos or videos, so ignored: {some_of(others)}."] if others else []
    if locked:
        notes.append(f"These folders could not be opened: {some_of(list(map(str, locked)))}.")
    if fps and any(frame.picture.video_frame for frame in frames):
        notes.append(f"Videos were sampled at {fps:g} frames a second; --fps 0 keeps every frame.")
    return Listing(frames, (), np.empty((len(frames), 0), np.int8), notes)


def sample(seconds: np.ndarray, fps: float) -> list[int]:
    """The number, from 1, of the first frame in each interval of 1 / fps seconds."""
    if not fps:
        return list(range(1, len(seconds) + 1))
    rounding = 1e-3  # some containers keep time in whole milliseconds
    _, firsts = np.unique(np.floor((seconds + rounding) * fps), return_index=True)
    return (firsts + 1).tolist()


def _sampled_frames(video: Path, fps: float) -> list[int]:
    from data_pipelines.media.videos import frame_times

    # A broken video is listed as one frame, so that the summary names it.
    try:
        return sample(frame_times(video), fps) or [1]
    except (Unreadable, FileNotFoundError):
        return [1]
