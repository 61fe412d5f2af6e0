"""Decode a video with PyAV: every frame in order, with no seeking and no rate conversion."""

from collections.abc import Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import av
import cv2
import numpy as np

from data_pipelines.media.errors import MAX_PIXELS, TooLarge, Unreadable

ASSUMED_RATE = 25  # FFmpeg's own guess for a stream that states none
MISSING_SECONDS = 0.25  # by which a whole file may fall short of its stated duration


@dataclass(frozen=True)
class VideoFrame:
    number: int  # from 1
    seconds: float  # the container's timestamp, counted from the first frame
    decoded: av.VideoFrame
    pixel_aspect: float

    @property
    def damaged(self) -> bool:
        """The decoder has covered up an error, and frames may be missing from here on."""
        return self.decoded.is_corrupt

    def rgb(self) -> np.ndarray:
        """uint8 [height, width, 3] as a player shows it. Frames never asked for skip this cost."""
        image: np.ndarray = self.decoded.to_ndarray(format="rgb24")
        if self.pixel_aspect != 1:  # camcorders store pixels that are not square
            image = cv2.resize(image, None, fx=self.pixel_aspect, fy=1)
        return np.ascontiguousarray(np.rot90(image, round(self.decoded.rotation / 90)))


def read_video(path: Path) -> Generator[VideoFrame, None, None]:
    """Stops with `Unreadable` at a frame that can't be decoded: later numbers would be wrong."""
    with _video_stream(path) as (container, stream):
        pixel_aspect = float(stream.sample_aspect_ratio or 1)
        # AVI stamps frames in the order in which they are stored, not that in which they are shown.
        sorted_times = iter(frame_times(path).tolist() if container.format.name == "avi" else ())
        start = None
        for index, decoded in enumerate(container.decode(stream)):
            stamp = index / _rate(stream) if decoded.time is None else decoded.time
            time = next(sorted_times, stamp)
            start = time if start is None else start
            yield VideoFrame(index + 1, time - start, decoded, pixel_aspect)


def frame_times(path: Path) -> np.ndarray:
    """Each frame's seconds from the first, found without decoding. Headers miscount frames."""
    with _video_stream(path) as (container, stream):
        stamps = [p.pts for p in container.demux(stream) if p.size and not p.is_discard]
        if None in stamps or not stamps or not stream.time_base:
            return np.arange(len(stamps)) / _rate(stream)
        ticks = np.sort(np.array(stamps))
        return (ticks - ticks[0]) * float(stream.time_base)


def check_whole(path: Path) -> None:
    """Refuse a file that ends before its header says. Cut between two frames, it decodes well."""
    with _video_stream(path) as (container, stream):
        if container.format.name == "avi":  # FFmpeg scales an AVI's duration to what is left of it
            stated = stream.frames * float(stream.time_base or 0)
        elif container.format.name.startswith(("matroska", "mov")):
            stated = (container.duration or 0) / av.time_base
        else:  # other durations are guesses
            return
        ends = (
            float(((packet.pts or packet.dts or 0) + (packet.duration or 0)) * packet.time_base)
            for packet in container.demux()  # sound may go on for longer than the picture
            if packet.size and packet.time_base
        )
        if (found := max(ends, default=0)) < stated - MISSING_SECONDS - 1 / _rate(stream):
            raise Unreadable(f"{path}: cut short, at {found:.1f} s of {stated:.1f}; copy it again")


def _rate(stream: av.VideoStream) -> float:
    return float(stream.guessed_rate or ASSUMED_RATE)


@contextmanager
def _video_stream(path: Path) -> Iterator[tuple[av.container.InputContainer, av.VideoStream]]:
    try:
        # A file can be a playlist, whose addresses FFmpeg would fetch.
        with av.open(str(path.absolute()), options={"protocol_whitelist": "file"}) as container:
            if not container.streams.video or not container.streams.video[0].codec_context:
                raise Unreadable(f"{path}: holds no video that can be decoded; convert it to MP4")
            stream = container.streams.video[0]
            if stream.codec_context.width * stream.codec_context.height > MAX_PIXELS:
                raise TooLarge(path)
            yield container, stream
    except FileNotFoundError:
        raise
    except av.FFmpegError as error:
        raise Unreadable(
            f"{path}: not a readable video ({error.strerror}); copy it again"
        ) from error
