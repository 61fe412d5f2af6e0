"""Pictures of a result. The input is read a second time and drawn on from its finished table."""

import glob
import itertools
import os
from collections.abc import Generator, Iterable, Iterator, Mapping
from contextlib import closing
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pandas as pd
from PIL import Image

from audd_jax.inference.drawing import Canvas
from audd_jax.inference.inputs import Input
from data_pipelines.atomic import atomic_path
from data_pipelines.progress import progress_bar

_TICK = Fraction(1, 90_000)  # MPEG's clock
_RECORDS_AT_ONCE = 1000


def overlay_paths(inputs: list[Input], folder: Path) -> dict[Input, Path]:
    """Subfolders and suffixes are kept, so that two inputs never share an overlay."""
    files = {
        source: source.path.parent.resolve() / source.path.name for source in inputs if source.path
    }
    root = os.path.commonpath([path.parent for path in files.values()] or [folder])
    return {
        source: folder / f"{path.relative_to(root)}.overlay.{'mp4' if source.is_video else 'jpg'}"
        for source, path in files.items()
    }


def write_overlay(
    source: Input, table: pd.DataFrame, thresholds: Mapping[str, float], path: Path
) -> None:
    with closing(_pictures(source, table, thresholds)) as pictures, atomic_path(path) as partial:
        if not source.is_video:
            Image.fromarray(next(pictures)[1]).save(partial, quality=92, subsampling=0)
            return
        total = table["frame"].iloc[-1]
        _encode(progress_bar(pictures, "overlay", total, unit="frame"), partial)
    from audd_jax.inference.timeline import write_timeline  # Matplotlib is slow to import

    stem = path.name.removesuffix(".overlay.mp4")
    for earlier in path.parent.glob(f"{glob.escape(stem)}.timeline-[0-9]*.png"):
        earlier.unlink()  # it went with the overlay just replaced
    for face_id in table["face_id"].dropna().unique():
        write_timeline(table, face_id, thresholds, path.with_name(f"{stem}.timeline-{face_id}.png"))


def _pictures(
    source: Input, table: pd.DataFrame, thresholds: Mapping[str, float]
) -> Generator[tuple[float, np.ndarray], None, None]:
    most_faces = table.groupby("frame")["success"].sum().max()
    canvas = None
    with closing(source.frames()) as frames:
        # The table comes first: it ends where the file could be read no further.
        for faces, frame in zip(_faces_by_frame(table), frames, strict=False):
            canvas = canvas or Canvas(frame.image.shape, most_faces, thresholds)
            yield frame.seconds, canvas.draw(frame.image, faces)


def _faces_by_frame(table: pd.DataFrame) -> Iterator[list[dict]]:
    rows = (
        row
        for first in range(0, len(table), _RECORDS_AT_ONCE)
        for row in table.iloc[first : first + _RECORDS_AT_ONCE].to_dict("records")
    )
    for _, group in itertools.groupby(rows, lambda row: row["frame"]):
        yield [row for row in group if row["success"]]


def _encode(pictures: Iterable[tuple[float, np.ndarray]], path: Path) -> None:
    """H.264 with the input's own timestamps, and no sound."""
    with av.open(str(path.absolute()), "w") as container:
        stream = container.add_stream("libx264", options={"preset": "veryfast", "crf": "20"})
        stream.codec_context.time_base = _TICK
        stamp = -1
        for seconds, picture in pictures:
            if stamp < 0:
                stream.codec_context.height, stream.codec_context.width = picture.shape[:2]
            frame = av.VideoFrame.from_ndarray(picture, format="rgb24")
            stamp = max(round(seconds / _TICK), stamp + 1)  # MP4 can't hold time that stands still
            frame.pts, frame.time_base = stamp, _TICK
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
