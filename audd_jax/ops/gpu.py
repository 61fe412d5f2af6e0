"""Normalisations in forms that move less memory on a GPU, which bounds all but the products."""

from collections.abc import Mapping
from functools import partial

import jax
import jax.numpy as jnp
from jax.experimental.layout import Layout, with_layout_constraint
from jaxtyping import Array, Float

from audd_jax.ops.numerics import Numerics

Weights = Mapping[str, Array]  # of one Flax layer


def group_norm(
    x: Float[Array, "batch height width channels"], norm: Weights, groups: int, epsilon: float
) -> Array:
    """Returns Flax's GroupNorm as one gain and shift for each image and channel.

    Only `x` is then kept for the gradient, where Flax's form keeps a centred float32 copy.
    """
    wide, (batch, *_, channels) = x.astype(jnp.float32), x.shape

    def group_means(values: Array) -> Float[Array, "batch groups 1"]:
        return values.mean(axis=(1, 2)).reshape(batch, groups, -1).mean(axis=2, keepdims=True)

    mean, square = group_means(wide), group_means(wide * wide)
    scale, bias = (norm[name].reshape(1, groups, -1) for name in ("scale", "bias"))
    gain = scale * jax.lax.rsqrt(jnp.maximum(square - mean * mean, 0) + epsilon)
    gain, shift = (term.reshape(batch, 1, 1, channels) for term in (gain, bias - mean * gain))
    return (wide * gain + shift).astype(x.dtype)


def layer_norm_and_dense(
    x: Float[Array, "batch tokens inputs"],
    norm: Weights,
    dense: Weights,
    epsilon: float,
    numerics: Numerics,
) -> Float[Array, "batch tokens outputs"]:
    """Returns a dense layer of a LayerNorm, whose scale and bias are moved into the dense layer.

    One narrow array then serves as the product's operand and for both layers' gradients.
    """
    kernel = (norm["scale"][:, None] * dense["kernel"]).astype(numerics.operands)
    bias = dense["bias"] + (norm["bias"][:, None] * dense["kernel"]).sum(axis=0)
    # Left alone, XLA lays the residual stream out to suit a drop unit, and transposes it here.
    rows = with_layout_constraint(x, Layout((0, 1, 2))).reshape(-1, x.shape[-1])
    standard = _standardise(rows, epsilon, numerics)
    product = jnp.matmul(standard, kernel, precision=numerics.precision)
    return (product + bias.astype(product.dtype)[None]).reshape(*x.shape[:-1], -1)


@partial(jax.custom_jvp, nondiff_argnums=(1, 2))
def _standardise(rows: Array, epsilon: float, numerics: Numerics) -> Array:
    centred, gain = _centre(rows, epsilon)
    # Without the barrier XLA skips the rounding, and keeps the float32 rows for the gradient.
    return jax.lax.optimization_barrier((centred * gain).astype(numerics.operands))


@_standardise.defjvp
def _standardise_jvp(
    epsilon: float, numerics: Numerics, primals: tuple[Array], tangents: tuple[Array]
) -> tuple[Array, Array]:
    (rows,), (change,) = primals, tangents
    standard, (_, gain) = _standardise(rows, epsilon, numerics), _centre(rows, epsilon)
    wide, mean = standard.astype(rows.dtype), partial(jnp.mean, axis=1, keepdims=True)
    change = gain * (change - mean(change) - wide * mean(change * wide))
    return standard, change.astype(standard.dtype)


def _centre(rows: Array, epsilon: float) -> tuple[Array, Array]:
    """Returns the centred rows and the reciprocals of their deviations."""
    centred = rows - rows.mean(axis=1, keepdims=True)
    return centred, jax.lax.rsqrt((centred * centred).mean(axis=1, keepdims=True) + epsilon)
