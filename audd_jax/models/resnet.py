"""The convolutional trunk: a stem and three residual stages (blocks 1 to 3 of Table I)."""

from dataclasses import dataclass

import flax.linen as nn

from audd_jax.models.layers import Conv, FrozenBatchNorm, GroupNorm, call_traced_once
from audd_jax.models.numerics import Numerics
from audd_jax.models.pooling import max_pool
from audd_jax.models.products import Maps


@dataclass(frozen=True)
class Family:
    """What sets one kind of ResNet apart."""

    kernel_sizes: tuple[int, ...]  # of one unit's convolutions
    expansion: int
    standardised: bool  # with GroupNorm and SAME padding; otherwise BatchNorm, padded evenly


FAMILIES = {
    "resnet50": Family((1, 3, 1), 4, True),
    "resnet18": Family((3, 3), 1, False),
}


class ConvNorm(nn.Module):
    family: Family
    numerics: Numerics
    features: int
    size: int
    stride: int

    @nn.compact
    def __call__(self, x: Maps) -> Maps:
        standardised = self.family.standardised
        x = Conv(self.features, self.size, self.stride, standardised, self.numerics, name="conv")(x)
        return (GroupNorm if standardised else FrozenBatchNorm)(name="norm")(x)


class ResidualUnit(nn.Module):
    """A post-activation bottleneck or basic unit. The first 3x3 convolution takes the stride."""

    family: Family
    numerics: Numerics
    width: int
    stride: int

    @nn.compact
    def __call__(self, x: Maps) -> Maps:
        def layer(name: str, features: int, size: int, stride: int) -> ConvNorm:
            return ConvNorm(self.family, self.numerics, features, size, stride, name=name)

        sizes, outputs = self.family.kernel_sizes, self.width * self.family.expansion
        shortcut = x
        if self.stride > 1 or x.shape[-1] != outputs:
            shortcut = layer("shortcut", outputs, 1, self.stride)(x)
        for index, size in enumerate(sizes[:-1]):
            stride = self.stride if index == sizes.index(3) else 1
            x = nn.relu(layer(f"layer_{index}", self.width, size, stride)(x))
        return nn.relu(layer(f"layer_{len(sizes) - 1}", outputs, sizes[-1], 1)(x) + shortcut)


class Stage(nn.Module):
    """Stage 0 includes the stem, so the three stages take images to a map 16 times smaller."""

    family: Family
    numerics: Numerics
    position: int
    stem_width: int
    depth: int

    @nn.compact
    def __call__(self, x: Maps) -> Maps:
        if self.position == 0:
            x = ConvNorm(self.family, self.numerics, self.stem_width, 7, 2, name="stem")(x)
            # ReLU commutes with the maximum, and has a quarter of the work after it.
            x = nn.relu(max_pool(x, 0 if self.family.standardised else 1))
        width = self.stem_width * 2**self.position
        for index in range(self.depth):
            stride = 2 if self.position > 0 and index == 0 else 1
            unit = ResidualUnit(self.family, self.numerics, width, stride, name=f"unit_{index}")
            x = call_traced_once(unit, x)
        return x
