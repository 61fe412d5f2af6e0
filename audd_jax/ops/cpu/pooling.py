"""The stem's 3x3, stride-2 max-pool. It remembers where each maximum was for the gradient.

XLA's own gradient searches the windows again, which on the CPU takes ten times as long.
"""

import itertools
from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array


@partial(jax.custom_vjp, nondiff_argnums=(1,))
def max_pool(x: Array, before: int) -> Array:
    """Sides must be even. `before` is the top and left padding: 1 as in PyTorch, 0 for SAME."""
    return maxima(x, before)[0]


def maxima(x: Array, before: int) -> tuple[Array, Array]:
    """Returns the maxima, and the index of each in its window (the first, in a tie)."""
    batch, height, width, channels = x.shape
    padding = (before, 2 - before)
    grid = jnp.pad(x, ((0, 0), padding, padding, (0, 0)), constant_values=-jnp.inf)
    grid = grid.reshape(batch, height // 2 + 1, 2, width // 2 + 1, 2, channels)
    offsets = [divmod(offset, 2) for offset in range(3)]
    taps = [
        grid[:, i : i + height // 2, r, j : j + width // 2, c]
        for (i, r), (j, c) in itertools.product(offsets, offsets)
    ]
    best, winner = taps[0], jnp.zeros(taps[0].shape, jnp.int8)
    for index, tap in enumerate(taps[1:], 1):
        best, winner = jnp.maximum(best, tap), jnp.where(tap > best, index, winner)
    return best, winner


def _backward(before: int, winner: Array, cotangent: Array) -> tuple[Array]:
    batch, down, across, channels = cotangent.shape
    image, row, column, channel = jnp.indices(cotangent.shape, sparse=True)
    row = 2 * (image * down + row) + winner // 3 - before
    column = 2 * column + winner % 3 - before
    indices = ((row * 2 * across + column) * channels + channel).ravel()
    total = jnp.zeros(4 * cotangent.size, cotangent.dtype)
    total = total.at[indices].add(cotangent.ravel(), wrap_negative_indices=False)
    return (total.reshape(batch, 2 * down, 2 * across, channels),)


max_pool.defvjp(maxima, _backward)
