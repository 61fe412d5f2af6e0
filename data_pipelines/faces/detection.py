"""Face boxes from YuNet, which finds faces of about 10 to 300 px in what it is given."""

import functools
from typing import Any, NamedTuple

import cv2
import numpy as np

from data_pipelines.faces.model_files import YUNET, model_bytes
from data_pipelines.faces.warp import halve
from data_pipelines.onnx_sessions import open_session

# Longer sides to shrink a frame to. At the last, a 100 px face in a 4K frame is 33 px.
SEARCH_SIDES = (256, 640, 1280)
MIN_CONFIDENCE = 0.6
_OVERLAP = 0.3  # of two boxes, as a share of their union, above which the weaker goes
_STRIDES = (8, 16, 32)  # of YuNet's three maps
_BORDER = 16  # YuNet misses faces that touch the frame's edge, as in other tools' tight crops


class Detection(NamedTuple):
    box: np.ndarray  # left, top, width, height in the frame's pixels
    eyes: np.ndarray  # [2, 2], the one on the picture's left first
    confidence: float


def search_sides(image: np.ndarray) -> list[int]:
    """From coarse to fine, never enlarging."""
    return sorted({min(side, max(image.shape[:2])) for side in SEARCH_SIDES})


def detect_faces(image: np.ndarray, side: int) -> list[Detection]:
    """Returns the faces in an RGB `image` shrunk to a longer side of `side`, largest first."""
    small, scale = _shrink(image, side)
    height, width = small.shape[:2]
    shape = [
        -(-(length + 2 * _BORDER) // _STRIDES[-1]) * _STRIDES[-1] for length in (height, width)
    ]
    planes = np.zeros((1, 3, *shape), np.float32)
    for plane, colour in zip(planes[0], cv2.split(small)[::-1], strict=True):
        plane[_BORDER : _BORDER + height, _BORDER : _BORDER + width] = colour
    outputs = yunet().run(None, {"input": planes})
    rows = np.vstack(
        [_candidates(outputs[n::3], stride, shape[1]) for n, stride in enumerate(_STRIDES)]
    )
    boxes, confidences = rows[:, :4].astype(int).tolist(), rows[:, 8].tolist()
    kept = cv2.dnn.NMSBoxes(boxes, confidences, MIN_CONFIDENCE, _OVERLAP)
    detections = [
        Detection(
            box=(row[:4] - [_BORDER, _BORDER, 0, 0]) / scale,
            eyes=(row[4:8].reshape(2, 2) - _BORDER) / scale,
            confidence=float(row[8]),
        )
        for row in rows[list(kept)]
    ]
    return sorted(detections, key=lambda found: -found.box[2] * found.box[3])


def yunet() -> Any:
    return _for_any_size(model_bytes(YUNET))


@functools.cache
def _for_any_size(content: bytes) -> Any:
    """The file states 640 x 640 for every map, though its layers take any size."""
    import onnx

    model = onnx.load_from_string(content)
    del model.graph.value_info[:]
    for end in [*model.graph.input, *model.graph.output]:
        end.type.tensor_type.ClearField("shape")
    return open_session(model.SerializeToString())


def _candidates(outputs: list[np.ndarray], stride: int, width: int) -> np.ndarray:
    """Returns a row for each confident cell of one map: its box, its eyes and its confidence."""
    is_face, is_object, boxes, points = (output[0] for output in outputs)
    confidence = np.sqrt(is_face * is_object)[:, 0]
    found = np.flatnonzero(confidence >= MIN_CONFIDENCE)
    cell = np.column_stack(np.divmod(found, width // stride)[::-1]).astype(np.float32)
    extent = np.exp(boxes[found, 2:]) * stride
    corner = (cell + boxes[found, :2]) * stride - extent / 2
    eyes = (points[found, :4] + np.tile(cell, 2)) * stride
    return np.column_stack([corner, extent, eyes, confidence[found]])


def _shrink(image: np.ndarray, side: int) -> tuple[np.ndarray, float]:
    scale = side / max(image.shape[:2])
    height, width = (max(1, round(length * scale)) for length in image.shape[:2])
    while image.shape[0] >= 2 * height and image.shape[1] >= 2 * width:
        image = halve(image)
    return cv2.resize(image, (width, height)), scale
