"""Poorer cameras and covers for a photograph, none of them made as in training."""

from pathlib import Path

import av
import cv2
import numpy as np

from data_pipelines.importers.covers import POINTS
from data_pipelines.media.photos import read_photo


def noisy(picture: np.ndarray, deviation: float, rng: np.random.Generator) -> np.ndarray:
    return np.clip(picture + rng.normal(0, deviation, picture.shape), 0, 255).astype(np.uint8)


def through_h264(picture: np.ndarray, quantiser: int) -> np.ndarray:
    encoder, decoder = av.CodecContext.create("libx264", "w"), av.CodecContext.create("h264", "r")
    encoder.height, encoder.width = picture.shape[:2]
    encoder.pix_fmt, encoder.options = "yuv420p", {"qp": str(quantiser), "preset": "veryfast"}
    frame = av.VideoFrame.from_ndarray(picture, "rgb24").reformat(format="yuv420p")
    packets = [*encoder.encode(frame), *encoder.encode(None), None]
    return next(out for packet in packets for out in decoder.decode(packet)).to_ndarray(
        format="rgb24"
    )


def _small(picture: np.ndarray, side: int) -> np.ndarray:
    shrunk = cv2.resize(picture, (side, side), interpolation=cv2.INTER_AREA)
    return cv2.copyMakeBorder(shrunk, 16, 16, 16, 16, cv2.BORDER_REPLICATE)


CAMERAS = {
    "grey": lambda picture, rng: cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY),
    "a third as bright, with noise of 2 levels": lambda picture, rng: noisy(picture / 3, 2, rng),
    "H.264 at QP 35": lambda picture, rng: through_h264(picture, 35),
    "shrunk to 80 px": lambda picture, rng: _small(picture, 80),
    "shrunk to 56 px": lambda picture, rng: _small(picture, 56),
}


def calm_video(photo: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Returns a second of a still face at half size, which sways by a pixel under sensor noise."""
    small = cv2.resize(photo, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    shifts = [np.column_stack([np.eye(2), [np.sin(t / 4), np.cos(t / 5)]]) for t in range(30)]
    return np.stack([noisy(cv2.warpAffine(small, s, small.shape[1::-1]), 3, rng) for s in shifts])


def _page(data: Path, rng: np.random.Generator) -> np.ndarray:
    page = np.full((200, 200, 3), 235, np.uint8)
    for line in range(12, 200, 14):
        text = "".join(rng.choice(list("abcdefghiklmnoprstu    "), 30))
        cv2.putText(page, text, (2, line), cv2.FONT_HERSHEY_SIMPLEX, 0.45, (30, 30, 30))
    return page


def _check(data: Path, rng: np.random.Generator) -> np.ndarray:
    return np.uint8(rng.integers(256, size=(2, 3)))[(np.indices((200, 200)) // 16).sum(axis=0) % 2]


def _piece_of(name: str, top: int, left: int, side: int) -> object:
    return lambda data, rng: read_photo(data / "photos" / name)[
        top : top + side, left : left + side
    ]


COVERS = {
    "a printed page": _page,
    "checked cloth": _check,
    "fur": _piece_of("noface_cat.png", 10, 300, 130),
    "a space suit": _piece_of("astronaut.png", 280, 60, 200),
    "a helmet": _piece_of("astronaut.png", 350, 300, 160),
}


def covered(photo: np.ndarray, mesh: np.ndarray, part: str, texture: np.ndarray) -> np.ndarray:
    """Returns the photo with the texture over the part, in the part's own outline, widened."""
    points = mesh[POINTS[("brows", "eyes", "mouth").index(part)], :2].astype(np.int32)
    mask, reach = (
        np.zeros(photo.shape[:2], np.uint8),
        np.ptp(mesh[:, 0]) * (0.3 if part == "mouth" else 0.14),
    )
    cv2.fillConvexPoly(mask, hull := cv2.convexHull(points), 1)
    cv2.polylines(mask, [hull], True, 1, int(reach))
    return np.where(mask[..., None], cv2.resize(texture, photo.shape[1::-1]), photo)
