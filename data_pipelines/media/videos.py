"""Decode a video with PyAV: every frame in order, with no seeking and no rate conversion.

A picture file with several pages is a video too.
"""

import hashlib
import math
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np

from data_pipelines.media.display import as_shown, deep_samples
from data_pipelines.media.errors import Unreadable
from data_pipelines.media.kinds import is_photo
from data_pipelines.media.photos import page_times, read_pages, white_of
from data_pipelines.media.streams import Container, frame_rate, open_stream, packets

MISSING_SECONDS = 0.25  # by which a whole file may fall short of its stated duration
_SENSOR_FORMATS = ("gray16", "rgb48", "bgr48", "gbrp16")  # cameras put fewer bits in these
_PROGRESSIVE = 1  # FFmpeg's AV_FIELD_PROGRESSIVE


class VideoFrame(NamedTuple):
    number: int  # from 1; past damage, it counts the lost frames by the timestamps
    seconds: float  # from the first frame
    # Returns uint8 [height, width, 3] as a player shows it. Frames never asked for skip this cost.
    rgb: Callable[[], np.ndarray]
    damaged: bool = False  # its pixels may be made up, and later numbers may be wrong


class _Decoded(NamedTuple):
    frame: av.VideoFrame
    number: int
    seconds: float
    damaged: bool


def read_video(path: Path) -> Generator[VideoFrame, None, None]:
    """Yields every frame that can be decoded, going on past damage."""
    if is_photo(path):
        for number, (seconds, image) in enumerate(read_pages(path), 1):
            yield VideoFrame(number, seconds, partial(np.asarray, image))
        return
    with open_stream(path) as (container, stream):
        pixel_aspect = float(stream.sample_aspect_ratio or 1)
        is_deep = (stream.codec_context.pix_fmt or "").startswith(_SENSOR_FORMATS)
        white = _white_of_all_frames(path) if is_deep else None
        # AVI stamps frames in the order in which they are stored, not that in which they are shown.
        stamps = _packet_times(path).tolist() if container.format.name == "avi" else []
        frames = _numbered(_decode(container, stream), iter(stamps), 1 / frame_rate(stream))
        for before, (frame, number, seconds, damaged), after in _with_neighbours(frames):
            rgb = partial(as_shown, frame, pixel_aspect, before, after, white)
            yield VideoFrame(number, seconds, rgb, damaged)


def _white_of_all_frames(path: Path) -> int:
    white = 0
    with open_stream(path) as (container, stream):
        for frame, _ in _decode(container, stream):
            if (
                frame is not None
                and (white := max(white, white_of(deep_samples(frame)))) == 2**16 - 1
            ):
                break
    return white


def _decode(
    container: Container, stream: av.VideoStream
) -> Iterator[tuple[av.VideoFrame | None, bool]]:
    """Yields each frame, or None for one that can't be decoded, and whether it is damaged.

    Frames are built on earlier ones, so damage lasts until a whole key frame follows it.
    """
    damaged = unreported = False
    lost_at = -math.inf
    for packet, lost_data in packets(container, stream):
        if not packet.size and packet.pts is not None:  # "show the last frame for longer"
            continue
        try:
            frames = packet.decode()
        except av.InvalidDataError:
            frames, lost_data = [], True
            yield None, True
        if lost_data:
            unreported, lost_at = True, max(lost_at, packet.pts or 0)
        for frame in frames:
            heals = frame.key_frame and (frame.pts is None or frame.pts > lost_at)
            damaged, unreported = frame.is_corrupt or unreported or (damaged and not heals), False
            yield frame, damaged


def _numbered(
    frames: Iterator[tuple[av.VideoFrame | None, bool]], stamps: Iterator[float], step: float
) -> Iterator[_Decoded]:
    """Frames are timed by `stamps`, by their own timestamps, or else `step` seconds apart."""
    number, start, last, was_damaged = 0, 0.0, 0.0, False
    for frame, damaged in frames:
        time = next(stamps, None if frame is None else frame.time)
        if frame is None:
            continue
        if time is None:
            time = last + step
        if not number:
            number, start = 1, time
        elif damaged and time <= last:  # the decoder has lost their order
            continue
        elif damaged or was_damaged:
            number += max(1, round((time - last) / step))
        else:
            number, step = number + 1, time - last if time > last else step
        last, was_damaged = time, damaged
        yield _Decoded(frame, number, time - start, damaged)


def _with_neighbours(
    frames: Iterator[_Decoded],
) -> Iterator[tuple[av.VideoFrame | None, _Decoded, av.VideoFrame | None]]:
    """Yields each interlaced frame between the one before and the one after, and others alone."""
    before = held = None
    for current in frames:
        if held:
            yield before, held, current.frame
        before = held.frame if held else None
        held = current if current.frame.interlaced_frame else None
        if not held:
            yield None, current, None
    if held:
        yield before, held, None


def frame_times(path: Path) -> np.ndarray:
    """Returns each frame's seconds from the first. Headers miscount frames."""
    if is_photo(path):
        return np.array(page_times(path))
    if packets_may_miscount(path):
        return np.array([frame.seconds for frame in read_video(path)])
    return _packet_times(path)


def packets_may_miscount(path: Path) -> bool:
    """Tells whether only decoding can count the frames.

    Interlaced H.264 may have a packet for each field, and a cut stream begins with useless ones.
    """
    with open_stream(path) as (container, stream):
        codec, first = stream.codec_context, next(container.demux(stream))
        return (codec.name == "h264" and codec.field_order != _PROGRESSIVE) or not first.is_keyframe


def _packet_times(path: Path) -> np.ndarray:
    with open_stream(path) as (container, stream):
        stamps = [p.pts for p, _ in packets(container, stream) if p.size and not p.is_discard]
        if None in stamps or not stamps or not stream.time_base:
            return np.arange(len(stamps)) / frame_rate(stream)
        ticks = np.sort(np.array(stamps))
        return (ticks - ticks[0]) * float(stream.time_base)


def recording_digest(path: Path) -> int:
    """Returns 64 bits that a copy shares under another name or with other tags or sound."""
    if is_photo(path):
        with path.open("rb") as file:
            return int.from_bytes(hashlib.file_digest(file, "sha256").digest()[:8])
    digest = hashlib.sha256()
    with suppress(Unreadable), open_stream(path) as (container, stream):
        for packet in container.demux(stream):
            digest.update(bytes(packet) if packet.size else b"")
    return int.from_bytes(digest.digest()[:8])


def check_whole(path: Path) -> None:
    """Refuse a file that ends before its header says. Cut between two frames, it decodes well."""
    if is_photo(path):
        return
    with open_stream(path) as (container, stream):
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
        if (found := max(ends, default=0)) < stated - MISSING_SECONDS - 1 / frame_rate(stream):
            raise Unreadable(f"{path}: cut short, at {found:.1f} s of {stated:.1f}; copy it again")
