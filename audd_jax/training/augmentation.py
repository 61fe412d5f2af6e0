"""Augmentation, on the device: the papers' random crop and flip, and blur and noise."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, UInt8

from audd_jax.models.detector import Landmarks

_MOST_BLUR = 0.8 / 64  # the deviation, as a share of the image's side
_MOST_NOISE = 4.0  # grey levels


def crop_and_flip(
    framed: UInt8[Array, "framed framed 3"], size: int, *, key: PRNGKeyArray
) -> UInt8[Array, "size size 3"]:
    (top, left), flips = _draw(len(framed) - size, key=key)
    image = jax.lax.dynamic_slice(framed, (top, left, 0), (size, size, 3))
    return jnp.where(flips, image[:, ::-1], image)


def follow_crop_and_flip(landmarks: Landmarks, side: int, size: int, *, key: PRNGKeyArray) -> Array:
    """Returns where the points of a frame of `side` pixels end up, given the same key."""
    corner, flips = _draw(side - size, key=key)
    moved = landmarks - corner[None, ::-1]
    return jnp.where(flips, moved.at[:, 0].set(size - moved[:, 0]), moved)


def blur_and_noise(
    image: UInt8[Array, "size size 3"], *, key: PRNGKeyArray
) -> Float[Array, "size size 3"]:
    """Blurs half the images and adds noise to half. Unaccustomed noise is taken for wrinkles."""
    keys, size = jax.random.split(key), len(image)
    blur, noise = jnp.maximum(jax.random.uniform(keys[0], (2,), minval=-1), 0)
    distances = jnp.arange(size)[:, None] - jnp.arange(size)[None]
    weights = jax.nn.softmax(-0.5 * (distances / (0.05 + blur * _MOST_BLUR * size)) ** 2)
    blurred = jnp.einsum("yh,hwc,xw->yxc", weights, image.astype(jnp.float32), weights)
    return blurred + noise * _MOST_NOISE * jax.random.normal(keys[1], (size, size, 1))


def _draw(slack: int, *, key: PRNGKeyArray) -> tuple[Int[Array, " 2"], Bool[Array, ""]]:
    draws = jax.random.uniform(key, (3,))
    return (draws[:2] * (slack + 1)).astype(jnp.int32), draws[2] < 0.5
