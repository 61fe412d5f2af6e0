"""Convolution as one matrix product with the image's patches.

XLA:CPU's own has no bf16 kernel. In float32 it is a little faster forwards, but its kernel
gradient takes up to four times as long.
"""

from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from audd_jax.models.matrices import product, rearranged
from audd_jax.models.numerics import Numerics

Padding = tuple[int, int]  # before and after, along both height and width


def convolve_patches(
    x: Float[Array, "batch height width inputs"],
    kernel: Float[Array, "size size inputs outputs"],
    stride: int,
    padding: Padding,
    numerics: Numerics,
) -> Float[Array, "batch down across outputs"]:
    gather = partial(_patches, size=len(kernel), stride=stride, padding=padding)
    patches = rearranged(gather, numerics, x)
    rows, columns = patches.reshape(-1, patches.shape[-1]), kernel.reshape(-1, kernel.shape[-1])
    return product(rows, columns, numerics).reshape(*patches.shape[:-1], -1)


def _patches(x: Array, size: int, stride: int, padding: Padding) -> Array:
    patches = jnp.pad(x, ((0, 0), padding, padding, (0, 0)))
    for axis in (2, 1):
        reach = patches.shape[axis] - size + 1
        taps = [
            jax.lax.slice_in_dim(patches, tap, tap + reach, stride, axis) for tap in range(size)
        ]
        # Merged into one, the two passes would work out every element's place afresh.
        patches = jax.lax.optimization_barrier(jnp.concatenate(taps, axis=-1))
    return patches
