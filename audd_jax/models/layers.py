"""The layers that trunks and transformers are built from."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array

from audd_jax.models.numerics import Numerics
from audd_jax.models.parameters import parameter
from audd_jax.models.products import Maps, convolve, matmul

FROZEN_STATISTICS = ("running_mean", "running_var")


class Dense(nn.Module):
    features: int
    numerics: Numerics

    @nn.compact
    def __call__(self, x: Array) -> Array:
        kernel = parameter(self, "kernel", x.shape[-1], self.features)
        bias = parameter(self, "bias", self.features)
        y = matmul(x, kernel, self.numerics)
        return y + jnp.broadcast_to(bias, y.shape).astype(y.dtype)


class Conv(nn.Module):
    """No bias. `standardised` is BiT's convolution: standardised weights and SAME padding."""

    features: int
    size: int
    stride: int
    standardised: bool
    numerics: Numerics

    @nn.compact
    def __call__(self, x: Maps) -> Maps:
        kernel = parameter(self, "kernel", self.size, self.size, x.shape[-1], self.features)
        padding = (self.size // 2, self.size // 2)
        if self.standardised:
            kernel = jax.nn.standardize(kernel, axis=(0, 1, 2), epsilon=1e-8)
            total = max(self.size - self.stride, 0)  # sides are multiples of the stride
            padding = (total // 2, total - total // 2)
        return convolve(x, kernel, self.stride, padding, self.numerics)


class GroupNorm(nn.Module):
    """Statistics come from per-channel sums, so the maps are never reshaped or stored widened."""

    groups: int = 32

    @nn.compact
    def __call__(self, x: Maps) -> Maps:
        batch, _, _, channels = x.shape
        groups = min(self.groups, channels)
        scale = parameter(self, "scale", channels)
        bias = parameter(self, "bias", channels)

        def group_mean(maps: Maps) -> Array:
            means = maps.mean((1, 2)).reshape(batch, groups, -1).mean(-1)
            return jnp.repeat(means, channels // groups, axis=1)

        wide = x.astype(jnp.float32)
        mean = group_mean(wide)
        variance = jnp.maximum(group_mean(wide * wide) - mean * mean, 0)
        gain = scale[None] * jax.lax.rsqrt(variance + 1e-5)
        return _scale_and_shift(x, gain, bias[None] - mean * gain)


class FrozenBatchNorm(nn.Module):
    """Scale and bias train; the statistics stay as pretrained, so no image affects another."""

    @nn.compact
    def __call__(self, x: Maps) -> Maps:
        channels = x.shape[-1]
        scale = parameter(self, "scale", channels)
        bias = parameter(self, "bias", channels)
        mean = jax.lax.stop_gradient(parameter(self, "running_mean", channels))
        variance = jax.lax.stop_gradient(parameter(self, "running_var", channels))
        gain = scale * jax.lax.rsqrt(variance + 1e-5)
        return _scale_and_shift(x, gain[None], (bias - mean * gain)[None])


def _scale_and_shift(x: Maps, gain: Array, shift: Array) -> Maps:
    return (x * gain[:, None, None] + shift[:, None, None]).astype(x.dtype)


def call_traced_once(layer: nn.Module, x: Array, *static: Any) -> Array:
    """`layer(x, *static)`, sharing one trace among equal layers, which shortens start-up."""
    if layer.is_initializing():
        return layer(x, *static)
    return _apply(layer.clone(parent=None, name=None), layer.variables, x, static)


@jax.jit(static_argnums=(0, 3))
def _apply(layer: nn.Module, variables: Any, x: Array, static: tuple[Any, ...]) -> Any:
    return layer.apply(variables, x, *static)
