"""Taking exposure, contrast and white balance out of each face, before the network sees it."""

import jax.numpy as jnp
from jaxtyping import Array, Real

from audd_jax.models.products import Maps

_DEVIATION = 0.7  # of the face; with its background an image then has about the usual 1
_NOISE = 2.0  # grey levels. Less than this is not worth amplifying.


def level(pixels: Real[Array, "batch size size 3"]) -> Maps:
    """Each colour is standardised by the middle of the aligned face, which has no background."""
    images, size = pixels.astype(jnp.float32), pixels.shape[1]
    face = images[:, size * 3 // 16 : size * 7 // 8, size // 4 : size - size // 4]
    mean = face.mean(axis=(1, 2), keepdims=True)
    deviation = jnp.sqrt(jnp.square(face - mean).mean(axis=(1, 2), keepdims=True))
    return (images - mean) * (_DEVIATION / (deviation + _NOISE))
