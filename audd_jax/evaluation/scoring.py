"""AU probabilities for stored frames, on all devices."""

from functools import cache, partial
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Float, UInt8
from tqdm import tqdm

from audd_jax.devices import divide
from audd_jax.evaluation.splits import Frames
from audd_jax.models.hybrid import Detector, Params
from data_pipelines.batches import centre, framed_size, ordered_batches

_PIXELS_PER_BATCH = {"cpu": 8 * 224**2}  # on one device; small enough to stay in a CPU's cache
_ACCELERATOR_PIXELS_PER_BATCH = 128 * 224**2


def probabilities(
    detector: Detector, params: Params, framed: UInt8[Array, "batch framed framed 3"]
) -> Float[Array, "batch aus"]:
    """From crops shrunk to `framed_size`."""
    images = detector.architecture.normalise(centre(framed, detector.architecture.image_size))
    return jax.nn.sigmoid(detector.bind({"params": params})(images))


def score_frames(detector: Detector, params: Params, frames: Frames) -> np.ndarray:
    size, devices = detector.architecture.image_size, jax.local_device_count()
    pixels = _PIXELS_PER_BATCH.get(jax.default_backend(), _ACCELERATOR_PIXELS_PER_BATCH)
    share = min(max(pixels // size**2, 1), 256, -(-len(frames) // devices))
    batches = ordered_batches(frames.dataset, frames.rows, framed_size(size), share * devices)
    results: list[Array] = []
    with tqdm(total=len(frames), desc="scoring", unit="frame", leave=False, delay=2) as progress:
        for batch in batches:
            results.append(scorer(detector)(params, divide(batch)))
            jax.block_until_ready(results[-2:-1])  # stay one batch ahead, and no more
            progress.update(min(len(batch), len(frames) - progress.n))
    return np.concatenate(jax.device_get(results)).reshape(-1, detector.au_count)[: len(frames)]


@cache
def scorer(detector: Detector) -> Any:
    """`probabilities` on all devices, for batches from `divide`."""
    return jax.pmap(partial(probabilities, detector), in_axes=(None, 0))
