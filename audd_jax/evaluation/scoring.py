"""AU probabilities for stored frames, on all devices."""

from contextlib import closing
from functools import cache
from typing import Any

import grain
import jax
import numpy as np
from jaxtyping import Array, Float, UInt8
from tqdm import tqdm

from audd_jax.devices import AXIS, divide, own_share
from audd_jax.evaluation.splits import Frames
from audd_jax.models.au_centres import Centres, Landmarks, au_centres
from audd_jax.models.detector import Detector
from audd_jax.models.parameters import Params
from audd_jax.models.products import Maps
from data_pipelines.batches import centre, framed_size, prefetch, read_landmarks, read_pixels
from data_pipelines.faces.geometry import CROP_SIZE

Framed = UInt8[Array, "batch framed framed 3"]  # aligned crops shrunk to `framed_size`
Crops = tuple[Any, Any]  # such crops, and their landmarks if the model reads them
_PIXELS_PER_BATCH = {"cpu": 8 * 224**2}  # on one device; small enough to stay in a CPU's cache
_ACCELERATOR_PIXELS_PER_BATCH = 128 * 224**2


def framed_centres(detector: Detector, landmarks: Landmarks | None) -> Centres | None:
    """From the landmarks of aligned crops, in the pixels of those crops shrunk to `framed_size`."""
    shape = detector.architecture
    if not shape.reads_landmarks:
        return None
    if landmarks is None:
        raise ValueError("this model finds each AU's region by the landmarks: pass them too")
    return au_centres(landmarks, detector.aus) * (framed_size(shape.image_size) / CROP_SIZE)


def central_view(
    detector: Detector, framed: Framed, landmarks: Landmarks | None
) -> tuple[Maps, Centres | None]:
    """The detector's inputs outside training."""
    shape, centres = detector.architecture, framed_centres(detector, landmarks)
    margin = (framed.shape[1] - shape.image_size) // 2
    images = shape.normalise(centre(framed, shape.image_size))
    return images, None if centres is None else centres - margin


def probabilities(
    detector: Detector, params: Params, framed: Framed, landmarks: Landmarks | None = None
) -> Float[Array, "batch aus"]:
    inputs = central_view(detector, framed, landmarks)
    return jax.nn.sigmoid(detector.for_inference().bind({"params": params})(*inputs))


def read_faces(detector: Detector, frames: Frames) -> Crops:
    shape, dataset, rows = detector.architecture, frames.dataset, frames.rows
    landmarks = read_landmarks(dataset, rows) if shape.reads_landmarks else None
    return read_pixels(dataset, rows, framed_size(shape.image_size)), landmarks


def score_frames(detector: Detector, params: Params, frames: Frames) -> np.ndarray:
    """Each frame once, in order. Every host scores its share and returns them all."""
    size, devices = detector.architecture.image_size, jax.device_count()
    pixels = _PIXELS_PER_BATCH.get(jax.default_backend(), _ACCELERATOR_PIXELS_PER_BATCH)
    batch_size = devices * min(max(pixels // size**2, 1), 256, -(-len(frames) // devices))

    def load(first: int) -> Any:
        places = own_share(np.arange(first, first + batch_size)) % len(frames)  # the last is filled
        return divide(read_faces(detector, frames.where(places)))

    batches = grain.MapDataset.range(0, len(frames), batch_size).map(load)
    results: list[Array] = []
    with (
        closing(prefetch(batches)) as stream,
        tqdm(total=len(frames), desc="scoring", unit="frame", leave=False, delay=2) as progress,
    ):
        for batch in stream:
            results.append(scorer(detector)(params, batch))
            jax.block_until_ready(results[-2:-1])  # stay one batch ahead, and no more
            progress.update(min(batch_size, len(frames) - progress.n))
    return np.concatenate(jax.device_get(results))[: len(frames)]


@cache
def scorer(detector: Detector) -> Any:
    """`probabilities` on all devices, for `read_faces` after `divide`."""

    def score(params: Params, faces: Crops) -> Array:
        return jax.lax.all_gather(probabilities(detector, params, *faces), AXIS, tiled=True)

    return jax.pmap(score, AXIS, in_axes=(None, 0), out_axes=None)
