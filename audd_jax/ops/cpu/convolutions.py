"""Convolutions as matrix products.

XLA:CPU's own has no bf16 kernel. In float32 it is a little faster forwards, but its kernel
gradient takes up to four times as long.
"""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array

from audd_jax.ops.cpu.products import product, rearranged
from audd_jax.ops.cpu.winograd import convolve_3x3
from audd_jax.ops.numerics import Numerics

Padding = tuple[int, int]  # before and after, along both height and width
_MANY_CHANNELS = 64  # below this, Winograd and strips cost more than they save
_DOWN, _ACROSS = 1, 2
_SHIFTS = 1, 0, -1


def fastest(
    kernel: tuple[int, ...], stride: int, padding: Padding, numerics: Numerics
) -> Callable[[Array, Array], Array] | None:
    """Returns a convolution for a kernel of this shape, or None if XLA's own is the fastest."""
    if (kernel[0], stride, padding) == (3, 1, (1, 1)) and kernel[2] >= _MANY_CHANNELS:
        return partial(_by_strips if numerics.is_bfloat16 else convolve_3x3, numerics=numerics)
    if numerics.for_gradients or numerics.is_bfloat16:
        return partial(_by_patches, stride=stride, padding=padding, numerics=numerics)
    return None


def _by_patches(
    x: Array, kernel: Array, stride: int, padding: Padding, numerics: Numerics
) -> Array:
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
        # Merged into one, the two passes would work out every element's index afresh.
        patches = jax.lax.optimization_barrier(jnp.concatenate(taps, axis=-1))
    return patches


def _by_strips(x: Array, kernel: Array, numerics: Numerics) -> Array:
    """Multiplies strips of three pixels, then sums three rows.

    Winograd's algorithm would round bf16 too much. Its products are so fast that moving data
    costs more, and strips move a third as much as whole patches.
    """
    spread, gather = (
        (_spread, _gathered) if numerics.for_gradients else (_spread.fun, _gathered.fun)
    )
    strips = spread(x, _ACROSS, 1, numerics).reshape(-1, 3 * x.shape[-1])
    each_row = product(strips, kernel.transpose(1, 2, 0, 3).reshape(strips.shape[1], -1), numerics)
    return gather(each_row.reshape(*x.shape[:-1], -1), _DOWN, 1, numerics)


@partial(jax.custom_vjp, nondiff_argnums=(1, 2, 3))
def _spread(x: Array, axis: int, way: int, numerics: Numerics) -> Array:
    """Returns three shifted copies side by side."""

    def copies(values: Array) -> Array:
        return jnp.concatenate([_shifted(values, axis, way * by) for by in _SHIFTS], axis=-1)

    return rearranged(copies, numerics, x)


@partial(jax.custom_vjp, nondiff_argnums=(1, 2, 3))
def _gathered(x: Array, axis: int, way: int, numerics: Numerics) -> Array:
    """Returns the sum of three parts, each shifted."""
    parts = zip(jnp.split(x, 3, axis=-1), _SHIFTS, strict=True)
    first, second, third = (_shifted(part, axis, way * by) for part, by in parts)
    return first + second + third


def _shifted(x: Array, axis: int, by: int) -> Array:
    padding = [(by, -by, 0) if each == axis else (0, 0, 0) for each in range(x.ndim)]
    return jax.lax.pad(x, jnp.zeros((), x.dtype), padding)


# Each is the other's transpose.
_spread.defvjp(
    lambda *arguments: (_spread(*arguments), None),
    lambda axis, way, numerics, _, cotangent: (_gathered(cotangent, axis, -way, numerics),),
)
_gathered.defvjp(
    lambda *arguments: (_gathered(*arguments), None),
    lambda axis, way, numerics, _, cotangent: (_spread(cotangent, axis, -way, numerics),),
)
