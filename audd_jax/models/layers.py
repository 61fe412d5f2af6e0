"""Flax's layers on the operations of `ops`, and the one layer that Flax lacks."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array

from audd_jax import ops
from audd_jax.ops import Maps, Numerics

FROZEN_STATISTICS = ("running_mean", "running_var")
SMALL_NORMAL = nn.initializers.normal(0.02)
HE_NORMAL = nn.initializers.variance_scaling(2, "fan_in", "normal")


def dense(features: int, numerics: Numerics, name: str | None = None) -> nn.Dense:
    return nn.Dense(
        features,
        dtype=numerics.results,
        kernel_init=SMALL_NORMAL,
        dot_general=lambda x, kernel, *_, **__: ops.dot(x, kernel, numerics),
        name=name,
    )


def conv(
    features: int, size: int, stride: int, numerics: Numerics, *, bit: bool = False, **options: Any
) -> nn.Conv:
    """Pads evenly or, as `bit` (Big Transfer) does, by SAME, with standardised weights."""
    total = max(size - stride, 0) if bit else size - 1  # sides are multiples of the stride

    def convolve(x: Maps, kernel: Array, *_: Any, **__: Any) -> Maps:
        kernel = jax.nn.standardize(kernel, axis=(0, 1, 2), epsilon=1e-8) if bit else kernel
        return ops.convolve(x, kernel, stride, (total // 2, total - total // 2), numerics)

    return nn.Conv(
        features,
        (size, size),
        dtype=None if bit else numerics.results,  # weights are standardised before rounding
        kernel_init=HE_NORMAL,
        conv_general_dilated=convolve,
        **options,
    )


class FrozenBatchNorm(nn.Module):
    """Scale and bias train; the statistics stay as pretrained, so no image affects another."""

    @nn.compact
    def __call__(self, x: Maps) -> Maps:
        ones, zeros, channels = nn.initializers.ones, nn.initializers.zeros, x.shape[-1:]
        scale, bias = self.param("scale", ones, channels), self.param("bias", zeros, channels)
        mean = jax.lax.stop_gradient(self.param("running_mean", zeros, channels))
        variance = jax.lax.stop_gradient(self.param("running_var", ones, channels))
        gain = scale * jax.lax.rsqrt(variance + 1e-5)
        gain, shift = (jnp.reshape(term, (1, 1, 1, -1)) for term in (gain, bias - mean * gain))
        return (x * gain + shift).astype(x.dtype)


def call_traced_once(layer: nn.Module, x: Any) -> Any:
    """Returns `layer(x)`, sharing one trace among equal layers, which shortens start-up."""
    if layer.is_initializing():
        return layer(x)
    return _apply(layer.clone(parent=None, name=None), layer.variables, x)


@jax.jit(static_argnums=0)
def _apply(layer: nn.Module, variables: Any, x: Any) -> Any:
    return layer.apply(variables, x)
