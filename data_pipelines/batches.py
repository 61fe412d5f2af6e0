"""Prepared datasets to batches of pixels, read ahead with Grain."""

from typing import Any, TypeVar

import cv2
import grain
import numpy as np

from data_pipelines.cores import usable_cores
from data_pipelines.faces.geometry import CROP_SIZE
from data_pipelines.storage.dataset import PreparedDataset

Pixels = TypeVar("Pixels", bound=Any)  # a NumPy or a JAX array
_REDUCED_READS = {1: cv2.IMREAD_COLOR, 2: cv2.IMREAD_REDUCED_COLOR_2, 4: cv2.IMREAD_REDUCED_COLOR_4}


def framed_size(image_size: int) -> int:
    """The side of a crop whose centre is `image_size`, as 256 is to 224."""
    return image_size + 2 * round(image_size / 14)


def centre(framed: Pixels, size: int) -> Pixels:
    """What a model sees outside training: the frame less the margin that crops jitter within."""
    margin = (framed.shape[1] - size) // 2
    return framed[:, margin : margin + size, margin : margin + size]


def shrink(crop: np.ndarray, side: int) -> np.ndarray:
    if len(crop) == side:
        return crop
    return cv2.resize(crop, (side, side), interpolation=cv2.INTER_AREA)


def read_pixels(dataset: PreparedDataset, rows: np.ndarray, side: int) -> np.ndarray:
    """uint8 RGB, [rows, side, side, 3]."""
    # JPEG decodes at a half or a quarter of its size for less than the full price.
    reduction = max((factor for factor in _REDUCED_READS if side * factor <= CROP_SIZE), default=1)
    pixels = np.empty((len(rows), side, side, 3), np.uint8)
    for slot, row in zip(pixels, rows.tolist(), strict=True):
        decoded = cv2.imdecode(
            np.frombuffer(dataset.jpeg(row), np.uint8), _REDUCED_READS[reduction]
        )
        assert decoded is not None  # the record's checksum held
        cv2.cvtColor(shrink(decoded, side), cv2.COLOR_BGR2RGB, dst=slot)
    return pixels


def read_landmarks(dataset: PreparedDataset, rows: np.ndarray) -> np.ndarray:
    """float32 [rows, 468, 2], in the pixels of the stored crops."""
    return np.stack([dataset.landmarks(row) for row in rows.tolist()])


def loader_threads() -> int:
    """Decoding releases the GIL, so threads suffice; more than this only queue for it."""
    return min(usable_cores(), 4)


def prefetch(batches: grain.MapDataset) -> Any:
    threads = loader_threads()
    # Grain's default would buffer 500 batches.
    options = grain.ReadOptions(num_threads=threads, prefetch_buffer_size=2 * threads)
    return iter(batches.to_iter_dataset(options))
