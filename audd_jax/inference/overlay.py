"""Pictures of a result. The input is read a second time and drawn on from its finished table."""

import glob
import itertools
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
from audd_jax.inference.table import ROWS_AT_ONCE
from data_pipelines.atomic import scratch_folder, writing
from data_pipelines.progress import progress_bar

_TICK = Fraction(1, 90_000)  # MPEG's clock
# Left to itself x264 varies with the number of cores, and with AVX-512 from one run to the next.
_X264 = {"preset": "veryfast", "crf": "20", "threads": "4", "x264-params": "cpu-independent=1"}


def write_overlay(source: Input, table: Path, thresholds: Mapping[str, float], path: Path) -> None:
    """`table` holds this input's rows alone, and the caller holds its lock."""
    with writing(path), scratch_folder(path.parent, table) as scratch:
        last_frame, most_faces = _extent(table)
        stem = path.name.removesuffix(".overlay.mp4")
        with closing(_pictures(source, table, most_faces, thresholds)) as pictures:
            if source.is_video:
                shown = progress_bar(pictures, "overlay", last_frame, unit="frame")
                _encode(shown, scratch / path.name)
            else:
                picture = Image.fromarray(next(pictures)[1])
                picture.save(scratch / path.name, quality=92, subsampling=0)
        if source.is_video:
            from audd_jax.inference import timeline  # Matplotlib is slow to import

            steps = timeline.steps_of(_pieces(table), last_frame, list(thresholds))
            for face_id in steps.people:
                file = scratch / f"{stem}.timeline-{face_id}.png"
                timeline.write_timeline(steps, face_id, thresholds, Path(source.name).name, file)
            for earlier in path.parent.glob(f"{glob.escape(stem)}.timeline-[0-9]*.png"):
                earlier.unlink()  # it goes with the overlay that is being replaced
        for file in sorted(scratch.iterdir()):
            file.replace(path.with_name(file.name))


def _pieces(table: Path) -> Generator[pd.DataFrame, None, None]:
    with pd.read_csv(table, chunksize=ROWS_AT_ONCE, usecols=lambda name: name != "input") as pieces:
        yield from pieces


def _extent(table: Path) -> tuple[int, int]:
    """Returns the last frame's number, and the most faces in any frame."""
    last_frame = faces = most_faces = 0
    for piece in _pieces(table):
        counts = piece.groupby("frame")["success"].sum()
        counts.iloc[0] += faces if counts.index[0] == last_frame else 0
        last_frame, faces = counts.index[-1], counts.iloc[-1]
        most_faces = max(most_faces, counts.max())
    return int(last_frame), int(most_faces)


def _pictures(
    source: Input, table: Path, most_faces: int, thresholds: Mapping[str, float]
) -> Generator[tuple[float, np.ndarray], None, None]:
    canvas = None
    with closing(source.frames()) as frames, closing(_pieces(table)) as pieces:
        # The table comes first: it ends where the file could be read no further.
        for faces, frame in zip(_faces_by_frame(pieces), frames, strict=False):
            canvas = canvas or Canvas(frame.image.shape, most_faces, thresholds)
            yield frame.seconds, canvas.draw(frame.image, faces)


def _faces_by_frame(pieces: Iterable[pd.DataFrame]) -> Iterator[list[dict]]:
    rows = (row for piece in pieces for row in piece.to_dict("records"))
    for _, group in itertools.groupby(rows, lambda row: row["frame"]):
        yield [row | {"face_id": int(row["face_id"])} for row in group if row["success"]]


def _encode(pictures: Iterable[tuple[float, np.ndarray]], path: Path) -> None:
    """H.264 with the input's own timestamps, and no sound."""
    with av.open(str(path.absolute()), "w") as container:
        stream = container.add_stream("libx264", options=_X264)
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
