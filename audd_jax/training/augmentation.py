"""The papers' augmentation, on the device: a random crop and a flip."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Int, PRNGKeyArray, UInt8

from audd_jax.models.au_centres import Centres, mirrored


def crop_and_flip(
    framed: UInt8[Array, "framed framed 3"], size: int, *, key: PRNGKeyArray
) -> UInt8[Array, "size size 3"]:
    (top, left), flips = _draw(len(framed) - size, key=key)
    image = jax.lax.dynamic_slice(framed, (top, left, 0), (size, size, 3))
    return jnp.where(flips, image[:, ::-1], image)


def follow_crop_and_flip(
    centres: Centres, aus: Sequence[int], side: int, size: int, *, key: PRNGKeyArray
) -> Centres:
    """Where points of a frame of `side` pixels end up when it is augmented with the same key."""
    corner, flips = _draw(side - size, key=key)
    moved = centres - corner[None, None, ::-1]
    return jnp.where(flips, mirrored(moved, aus, size), moved)


def _draw(slack: int, *, key: PRNGKeyArray) -> tuple[Int[Array, " 2"], Bool[Array, ""]]:
    draws = jax.random.uniform(key, (3,))
    return (draws[:2] * (slack + 1)).astype(jnp.int32), draws[2] < 0.5
