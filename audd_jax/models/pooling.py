"""The stem's 3x3, stride-2 max-pool. It remembers each maximum's place for the gradient.

XLA's own gradient searches the windows again, which on the CPU takes ten times as long.
"""

import itertools
from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array

from audd_jax.models.products import Maps


@partial(jax.custom_vjp, nondiff_argnums=(1,))
def max_pool(x: Maps, before: int) -> Maps:
    """Sides must be even. `before` is the top and left padding: 1 as in PyTorch, 0 for SAME."""
    return _forward(x, before)[0]


def _forward(x: Maps, before: int) -> tuple[Maps, Array]:
    """The maxima, and which of its window's nine places each came from (the first, in a tie)."""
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
    for place, tap in enumerate(taps[1:], 1):
        best, winner = jnp.maximum(best, tap), jnp.where(tap > best, place, winner)
    return best, winner


def _backward(before: int, winner: Array, cotangent: Maps) -> tuple[Maps]:
    batch, down, across, channels = cotangent.shape
    image, row, column, channel = jnp.indices(cotangent.shape, sparse=True)
    row = 2 * (image * down + row) + winner // 3 - before
    column = 2 * column + winner % 3 - before
    places = ((row * 2 * across + column) * channels + channel).ravel()
    total = jnp.zeros(4 * cotangent.size, cotangent.dtype)
    total = total.at[places].add(cotangent.ravel(), wrap_negative_indices=False)
    return (total.reshape(batch, 2 * down, 2 * across, channels),)


max_pool.defvjp(_forward, _backward)
