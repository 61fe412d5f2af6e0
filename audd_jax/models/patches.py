"""Convolution as one matrix product with the image's patches.

XLA:CPU's own is a little faster forwards, but its kernel gradient takes up to four times as long.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from audd_jax.models.matrices import product
from audd_jax.models.numerics import Numerics


def convolve_patches(
    x: Float[Array, "batch height width inputs"],
    kernel: Float[Array, "size size inputs outputs"],
    stride: int,
    padding: tuple[int, int],
) -> Float[Array, "batch down across outputs"]:
    size, outputs = len(kernel), kernel.shape[-1]
    patches = jnp.pad(x, ((0, 0), padding, padding, (0, 0)))
    for axis in (2, 1):
        reach = patches.shape[axis] - size + 1
        taps = [
            jax.lax.slice_in_dim(patches, tap, tap + reach, stride, axis) for tap in range(size)
        ]
        # Merged into one, the two passes would work out every element's place afresh.
        patches = jax.lax.optimization_barrier(jnp.concatenate(taps, axis=-1))
    rows = patches.reshape(-1, patches.shape[-1])
    return product(rows, kernel.reshape(-1, outputs), Numerics()).reshape(*patches.shape[:-1], -1)
