"""The paper's augmentation, on the device: a random crop and a flip."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray, UInt8


def crop_and_flip(
    framed: UInt8[Array, "framed framed 3"], size: int, *, key: PRNGKeyArray
) -> UInt8[Array, "size size 3"]:
    draws = jax.random.uniform(key, (3,))
    top, left = (draws[:2] * (len(framed) - size + 1)).astype(jnp.int32)
    image = jax.lax.dynamic_slice(framed, (top, left, 0), (size, size, 3))
    return jnp.where(draws[2] < 0.5, image[:, ::-1], image)
