"""Residual stages (blocks 1 to 3 of Table I), and the names that timm gives their tensors."""

from dataclasses import dataclass
from functools import partial

import flax.linen as nn

from audd_jax import ops
from audd_jax.models.architecture import Architecture
from audd_jax.models.layers import FrozenBatchNorm, call_traced_once, conv
from audd_jax.ops import Maps, Numerics, gpu

BASIC, BOTTLENECK = ((3, 3), 1), ((1, 3, 1), 4)
TIMM_NAMES = {
    r"^(fc|layer4)\..*|.*\.num_batches_tracked": "",  # the classifier and the fourth stage
    r"^conv1": "stages_0.stem.conv",
    r"^bn1": "stages_0.stem.norm",
    r"^layer(\d)\.": lambda found: f"stages_{int(found[1]) - 1}.unit_",
    r"(unit_\d+)\.conv(\d)": lambda found: f"{found[1]}.layer_{int(found[2]) - 1}.conv",
    r"(unit_\d+)\.(?:bn|norm)(\d)": lambda found: f"{found[1]}.layer_{int(found[2]) - 1}.norm",
    r"downsample\.(0|conv)": "shortcut.conv",
    r"downsample\.(1|norm)": "shortcut.norm",
}


@dataclass(frozen=True)
class ResNet:
    """What sets one kind of ResNet apart."""

    kernel_sizes: tuple[int, ...]  # of one unit's convolutions
    expansion: int
    bit: bool = False  # Big Transfer's convolutions with GroupNorm; otherwise frozen BatchNorm

    def stage(self, architecture: Architecture, index: int, numerics: Numerics) -> nn.Module:
        width = architecture.stem_width * 2**index
        return Stage(self, numerics, width, architecture.stage_depths[index], has_stem=index == 0)


class ConvNorm(nn.Module):
    kind: ResNet
    numerics: Numerics
    features: int
    size: int
    stride: int

    @nn.compact
    def __call__(self, x: Maps) -> Maps:
        sizes = self.features, self.size, self.stride
        x = conv(*sizes, self.numerics, bit=self.kind.bit, use_bias=False, name="conv")(x)
        if not self.kind.bit:
            return FrozenBatchNorm(name="norm")(x)
        groups, epsilon = min(32, self.features), 1e-5
        if self.numerics.on_gpu and not self.is_initializing():
            return gpu.group_norm(x, self.variables["params"]["norm"], groups, epsilon)
        return nn.GroupNorm(groups, epsilon=epsilon, dtype=x.dtype, name="norm")(x)


class ResidualUnit(nn.Module):
    """A post-activation bottleneck or basic unit. The first 3x3 convolution takes the stride."""

    kind: ResNet
    numerics: Numerics
    width: int
    stride: int

    @nn.compact
    def __call__(self, x: Maps) -> Maps:
        layer = partial(ConvNorm, self.kind, self.numerics)
        sizes, outputs = self.kind.kernel_sizes, self.width * self.kind.expansion
        shortcut = x
        if self.stride > 1 or x.shape[-1] != outputs:
            shortcut = layer(outputs, 1, self.stride, name="shortcut")(x)
        for index, size in enumerate(sizes[:-1]):
            stride = self.stride if index == sizes.index(3) else 1
            x = nn.relu(layer(self.width, size, stride, name=f"layer_{index}")(x))
        return nn.relu(layer(outputs, sizes[-1], 1, name=f"layer_{len(sizes) - 1}")(x) + shortcut)


class Stage(nn.Module):
    """The first stage includes the stem, so three take images to a map 16 times smaller."""

    kind: ResNet
    numerics: Numerics
    width: int
    depth: int
    has_stem: bool

    @nn.compact
    def __call__(self, x: Maps) -> Maps:
        if self.has_stem:
            x = ConvNorm(self.kind, self.numerics, self.width, 7, 2, name="stem")(x)
            # ReLU commutes with the maximum, and has a quarter of the work after it.
            x = nn.relu(ops.max_pool(x, 0 if self.kind.bit else 1, self.numerics))
        for index in range(self.depth):
            stride = 2 if index == 0 and not self.has_stem else 1
            unit = ResidualUnit(self.kind, self.numerics, self.width, stride, name=f"unit_{index}")
            x = call_traced_once(unit, x)
        return x
