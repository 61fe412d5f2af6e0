"""3x3 convolution as one product with strips of three pixels, then a sum over three rows.

For bf16 on the CPU, which Winograd's algorithm would round too much. There the products are so
fast that moving data costs more, and strips move a third as much as whole patches.
"""

from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from audd_jax.models.matrices import product, rearranged
from audd_jax.models.numerics import Numerics

_DOWN, _ACROSS = 1, 2
_SHIFTS = 1, 0, -1


def convolve_strips(
    x: Float[Array, "batch height width inputs"],
    kernel: Float[Array, "3 3 inputs outputs"],
    numerics: Numerics,
) -> Float[Array, "batch height width outputs"]:
    """Stride 1, padded by one pixel."""
    strips = _spread(x, _ACROSS, 1, numerics).reshape(-1, 3 * x.shape[-1])
    each_row = product(strips, kernel.transpose(1, 2, 0, 3).reshape(strips.shape[1], -1), numerics)
    return _gathered(each_row.reshape(*x.shape[:-1], -1), _DOWN, 1, numerics)


@partial(jax.custom_vjp, nondiff_argnums=(1, 2, 3))
def _spread(x: Array, axis: int, way: int, numerics: Numerics) -> Array:
    """Three shifted copies side by side."""

    def copies(values: Array) -> Array:
        return jnp.concatenate([_shifted(values, axis, way * by) for by in _SHIFTS], axis=-1)

    return rearranged(copies, numerics, x)


@partial(jax.custom_vjp, nondiff_argnums=(1, 2, 3))
def _gathered(x: Array, axis: int, way: int, numerics: Numerics) -> Array:
    """The sum of three parts, each shifted."""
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
