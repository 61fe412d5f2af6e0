"""Turn a decoded video frame into what a player shows: deinterlaced, in SDR colours, upright."""

import functools
import threading

import av
import av.filter
import cv2
import numpy as np
from av.video.reformatter import ColorPrimaries, ColorTrc

from data_pipelines.media.photos import in_8_bits

_HDR = (ColorTrc.ARIB_STD_B67, ColorTrc.SMPTE2084)  # HLG and PQ
# HDR's reference white becomes white. FFmpeg's perceptual intent would darken a face by a quarter.
_TO_SDR = "out_transfer=bt709:out_primaries=bt709:intent=relative_colorimetric"
_sdr_lock = threading.Lock()


def as_shown(
    frame: av.VideoFrame,
    pixel_aspect: float,
    before: av.VideoFrame | None = None,
    after: av.VideoFrame | None = None,
    white: int | None = None,
) -> np.ndarray:
    """Returns uint8 RGB [height, width, 3]. An interlaced frame is rebuilt from its neighbours."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if frame.interlaced_frame:
        frame = _deinterlaced(before, frame, after)
    if frame.color_trc in _HDR or frame.color_primaries == ColorPrimaries.BT2020:
        frame = _in_sdr(frame)
    image: np.ndarray = (
        in_8_bits(deep_samples(frame), white)
        if white
        else frame.to_ndarray(format="rgb24", threads=1)
    )
    if pixel_aspect != 1:  # camcorders store pixels that are not square
        image = cv2.resize(image, None, fx=pixel_aspect, fy=1)
    if matrix is not None:
        image = _upright(image, np.frombuffer(bytes(matrix), np.int32).tolist())
    return np.ascontiguousarray(image)


def deep_samples(frame: av.VideoFrame) -> np.ndarray:
    return frame.to_ndarray(
        format="gray16le" if frame.format.name.startswith("gray") else "rgb48le"
    )


def _upright(image: np.ndarray, matrix: list[int]) -> np.ndarray:
    """A display matrix shows the pixel at (x, y) at (ax + cy, bx + dy)."""
    a, b, _, c, d, *_ = matrix
    if abs(b) > abs(a):
        image, a, d = image.swapaxes(0, 1), c, b
    return image[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1]


def _deinterlaced(
    before: av.VideoFrame | None, frame: av.VideoFrame, after: av.VideoFrame | None
) -> av.VideoFrame:
    """Each frame has a graph of its own, so that any thread may ask for any frame."""
    before, after = (
        other if other is not None and _layout(other) == _layout(frame) else None
        for other in (before, after)
    )
    graph = _graph(_layout(frame), ("bwdif", "mode=send_frame"))
    for each in (before, frame, after):
        if each is not None:
            graph.vpush(each)
    graph.vpush(None)
    if before is not None:
        graph.vpull()
    return graph.vpull()


def _in_sdr(frame: av.VideoFrame) -> av.VideoFrame:
    with _sdr_lock:
        graph = _sdr_graph(_layout(frame), frame.color_trc, frame.color_primaries)
        graph.vpush(frame)
        return graph.vpull()


@functools.lru_cache(maxsize=4)
def _sdr_graph(layout: str, *colours: int) -> av.filter.Graph:
    """Graphs are kept, since FFmpeg takes seconds to fill its table for each set of `colours`."""
    return _graph(layout, ("scale", _TO_SDR), ("format", "rgb24"))


def _layout(frame: av.VideoFrame) -> str:
    return (
        f"video_size={frame.width}x{frame.height}:pix_fmt={frame.format.name}:time_base=1/1"
        f":colorspace={frame.colorspace}:range={frame.color_range}"
    )


def _graph(layout: str, *filters: tuple[str, str]) -> av.filter.Graph:
    graph = av.filter.Graph()
    nodes = [graph.add(*node) for node in (("buffer", layout), *filters)]
    graph.link_nodes(*nodes, graph.add("buffersink")).configure()
    return graph
