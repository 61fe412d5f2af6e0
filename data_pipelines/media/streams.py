"""Open a video's main stream, and read its packets on one clock that only runs forwards."""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import av
from av.format import Flags
from av.stream import Disposition

from data_pipelines.media.errors import MAX_PIXELS, TooLarge, Unreadable

ASSUMED_RATE = 25  # FFmpeg's own guess for a stream that states none
LONGEST_GAP_SECONDS = 10  # FFmpeg too takes a longer one in an MPEG stream for a new clock
_PARSER_DELAY = 2  # packets by which a break in a transport stream may be flagged early
_NOT_VIDEO = Disposition.attached_pic | Disposition.timed_thumbnails

Container = av.container.InputContainer


@contextmanager
def open_stream(path: Path) -> Iterator[tuple[Container, av.VideoStream]]:
    """Yields the stream that is marked as the default, or else the largest, and never cover art."""
    try:
        # A file can be a playlist, whose addresses FFmpeg would fetch.
        with av.open(str(path.absolute()), options={"protocol_whitelist": "file"}) as container:
            streams = [
                stream
                for stream in container.streams.video
                if stream.codec_context and not stream.disposition & _NOT_VIDEO
            ]
            if not streams:
                raise Unreadable(f"{path}: holds no video that can be decoded; convert it to MP4")
            stream = max(streams, key=_rank)
            if _pixels(stream) > MAX_PIXELS:
                raise TooLarge(path)
            yield container, stream
    except FileNotFoundError:
        raise
    except av.FFmpegError as error:
        raise Unreadable(
            f"{path}: not a readable video ({error.strerror}); copy it again"
        ) from error


def _rank(stream: av.VideoStream) -> tuple[bool, bool, int]:
    is_default = Disposition.default in stream.disposition
    return stream.frames != 1, is_default, _pixels(stream)


def _pixels(stream: av.VideoStream) -> int:
    return stream.codec_context.width * stream.codec_context.height


def frame_rate(stream: av.VideoStream) -> float:
    return float(stream.guessed_rate or ASSUMED_RATE)


def packets(container: Container, stream: av.VideoStream) -> Iterator[tuple[av.Packet, bool]]:
    """Yields each packet and whether it may have lost data. A seam of two recordings is no loss."""
    held: deque[tuple[av.Packet, bool]] = deque()
    suspects = 0
    for packet, restarts in _on_one_clock(container, stream):
        suspects = 1 + _PARSER_DELAY if packet.is_corrupt else max(suspects - 1, 0)
        if restarts:
            held, suspects = deque((earlier, False) for earlier, _ in held), 0
        held.append((packet, suspects > 0))
        if len(held) > _PARSER_DELAY:
            yield held.popleft()
    yield from held


def _on_one_clock(container: Container, stream: av.VideoStream) -> Iterator[tuple[av.Packet, bool]]:
    """Yields each packet and whether the clock restarts at it, moved to follow the one before."""
    if container.format.name.startswith("mov"):  # one clock, on which an edit's lead-in steps back
        yield from ((packet, False) for packet in container.demux(stream))
        return
    may_leap = container.format.flags & Flags.ts_discont.value
    longest_gap = LONGEST_GAP_SECONDS / float(stream.time_base or 1)
    offset, last, decoded_until, shown_until = 0, None, 0, 0
    for packet in container.demux(stream):
        restarts = False
        if packet.dts is not None:
            dts = packet.dts + offset
            pts = dts if packet.pts is None else packet.pts + offset
            if last is None:
                shown_until = pts
            elif may_leap:
                restarts = not last <= dts <= decoded_until + longest_gap
            else:  # here FFmpeg may have guessed the dts
                restarts = packet.is_keyframe and pts < last
            if restarts:
                shift = max(decoded_until - dts, shown_until - pts)
                offset, dts, pts = offset + shift, dts + shift, pts + shift
            length = packet.duration or (1 if last is None else dts - last)
            last, decoded_until, shown_until = dts, dts + length, max(shown_until, pts + length)
            packet.dts = dts
        if packet.pts is not None:
            packet.pts += offset
        yield packet, restarts
