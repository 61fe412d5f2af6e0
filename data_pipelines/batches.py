"""Prepared datasets to batches of pixels, read ahead with Grain."""

from typing import Any

import grain
import numpy as np

from data_pipelines.cores import usable_cores
from data_pipelines.faces.geometry import CROP_SIZE
from data_pipelines.storage.crops import decode_crop
from data_pipelines.storage.dataset import PreparedDataset


def framed_size(image_size: int, span: int = 224) -> int:
    """Returns the side of a shrunk crop in which the central `span` pixels are `image_size`."""
    return image_size + 2 * round(image_size * (CROP_SIZE - span) / (2 * span))


def centre[Pixels: Any](framed: Pixels, size: int) -> Pixels:
    """What a model sees outside training: the frame less the margin that crops jitter within."""
    margin = (framed.shape[1] - size) // 2
    return framed[:, margin : margin + size, margin : margin + size]


def read_pixels(dataset: PreparedDataset, rows: np.ndarray, side: int) -> np.ndarray:
    return np.stack([decode_crop(dataset.jpeg(row), side) for row in rows.tolist()])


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
