"""Prepared datasets to batches of pixels, with Grain."""

import os
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any, NamedTuple, TypeVar

import cv2
import grain
import numpy as np

from data_pipelines.faces.geometry import CROP_SIZE
from data_pipelines.storage.dataset import PreparedDataset

Pixels = TypeVar("Pixels", bound=Any)  # a NumPy or a JAX array
_REDUCED_READS = {1: cv2.IMREAD_COLOR, 2: cv2.IMREAD_REDUCED_COLOR_2, 4: cv2.IMREAD_REDUCED_COLOR_4}


class Stream(NamedTuple):
    dataset: PreparedDataset
    rows: np.ndarray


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


def training_batches(
    labelled: Stream,
    labels: np.ndarray,
    unlabelled: Stream | None,
    *,
    adapting: Callable[[int], bool],
    side: int,
    batch_size: int,
    steps: int,
    seed: int,
) -> grain.MapDataset:
    """Element i is step i's batch, so `batches[step:]` resumes exactly.

    Each stream is shuffled globally, anew on every pass. The unlabelled one has no labels to leak.
    """
    streams = {"labelled": labelled} | ({} if unlabelled is None else {"unlabelled": unlabelled})
    orders = {
        name: grain.MapDataset.range(len(stream.rows)).shuffle(2 * seed + number).repeat()
        for number, (name, stream) in enumerate(streams.items())
    }

    def load(step: int) -> dict[str, np.ndarray]:
        batch = {}
        for name in streams if adapting(step) else ["labelled"]:
            first = step * batch_size
            chosen = np.array([orders[name][place] for place in range(first, first + batch_size)])
            batch[name] = read_pixels(streams[name].dataset, streams[name].rows[chosen], side)
            if name == "labelled":
                batch["labels"] = labels[chosen]
        return batch

    return grain.MapDataset.range(steps).map(load)


def ordered_batches(
    dataset: PreparedDataset, rows: np.ndarray, side: int, batch_size: int
) -> Iterator[np.ndarray]:
    """Every row once, in order. The last batch is filled with repeats, for the caller to cut."""

    def load(first: int) -> np.ndarray:
        return read_pixels(dataset, np.resize(rows[first : first + batch_size], batch_size), side)

    with closing(prefetch(grain.MapDataset.range(0, len(rows), batch_size).map(load))) as batches:
        yield from batches


def loader_threads() -> int:
    """Decoding releases the GIL, so threads suffice; more than this only queue for it."""
    return min(os.cpu_count() or 1, 4)


def prefetch(batches: grain.MapDataset) -> Any:
    threads = loader_threads()
    # Grain's default would buffer 500 batches.
    options = grain.ReadOptions(num_threads=threads, prefetch_buffer_size=2 * threads)
    return iter(batches.to_iter_dataset(options))
