"""From aligned crops to the detector's inputs outside training, and on to its probabilities."""

from functools import partial

import cv2
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Real

from audd_jax.models.detector import Detector, Landmarks
from audd_jax.models.parameters import Params
from audd_jax.ops import Maps
from data_pipelines.batches import centre
from data_pipelines.faces.geometry import CROP_SIZE

Crops = Real[Array, "batch side side 3"]  # aligned RGB from 0 to 255, at 256 px or any other size


def central_view(
    detector: Detector, crops: Crops, landmarks: Landmarks | None
) -> tuple[Maps, Landmarks | None]:
    """Returns the detector's inputs. `landmarks` are in the pixels of the 256 px crops."""
    if crops.ndim != 4 or crops.shape[1] != crops.shape[2] or crops.shape[3] != 3:
        raise ValueError(f"crops are {crops.shape}, not [batch, side, side, 3]")
    size = detector.architecture.image_size
    side = detector.architecture.framed_size
    if crops.shape[1] != side:
        # Shrinking is linear, so shrinking the identity gives the weights that training used.
        identity = np.eye(crops.shape[1], dtype=np.float32)
        weights = cv2.resize(identity, (len(identity), side), interpolation=cv2.INTER_AREA)
        einsum = partial(jnp.einsum, precision=jax.lax.Precision.HIGHEST)
        rows = einsum("bhwc,yh->bwcy", crops.astype(jnp.float32), weights)
        crops = einsum("bwcy,xw->bcyx", rows, weights).transpose(0, 2, 3, 1)
    images = detector.architecture.normalise(centre(crops, size))
    if not detector.reads_landmarks:
        return images, None
    if landmarks is None:
        raise ValueError("this model also reads the crops' landmarks: pass them too")
    return images, landmarks * (side / CROP_SIZE) - (side - size) // 2


def probabilities(
    detector: Detector, params: Params, crops: Crops, landmarks: Landmarks | None = None
) -> Float[Array, "batch aus"]:
    inputs = central_view(detector, crops, landmarks)
    return jax.nn.sigmoid(detector.for_inference().bind({"params": params})(*inputs))
