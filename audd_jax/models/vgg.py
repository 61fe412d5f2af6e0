"""VGG19's groups of convolutions: MARL's trunk."""

import flax.linen as nn

from audd_jax.models.numerics import Numerics
from audd_jax.models.parameters import parameter
from audd_jax.models.products import Maps, convolve


class BiasedConv(nn.Module):
    features: int
    numerics: Numerics

    @nn.compact
    def __call__(self, x: Maps) -> Maps:
        kernel = parameter(self, "kernel", 3, 3, x.shape[-1], self.features)
        bias = parameter(self, "bias", self.features)
        y = convolve(x, kernel, 1, (1, 1), self.numerics)
        return y + bias[None, None, None].astype(y.dtype)


class Group(nn.Module):
    """`depth` convolutions, then a 2x2 max-pool."""

    features: int
    depth: int
    numerics: Numerics

    @nn.compact
    def __call__(self, x: Maps) -> Maps:
        for index in range(self.depth):
            x = nn.relu(BiasedConv(self.features, self.numerics, name=f"conv_{index}")(x))
        batch, height, width, channels = x.shape
        return x.reshape(batch, height // 2, 2, width // 2, 2, channels).max(axis=(2, 4))
