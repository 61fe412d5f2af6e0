"""MARL's networks: an embedding for each AU from its two regions, and the classifier on those."""

import itertools
from functools import reduce

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from audd_jax.methods.marl.centres import Centres, au_centres
from audd_jax.models.architecture import Architecture, Network
from audd_jax.models.detector import Landmarks
from audd_jax.models.hybrid import Hooks, Trunk
from audd_jax.models.layers import SMALL_NORMAL, dense
from audd_jax.models.transformer import Block, Tokens
from audd_jax.ops import Maps, Numerics, dot

Regions = Float[Array, "batch regions side side channels"]
Embeddings = Float[Array, "batch features"]  # one embedding after another
_REGION_SHARE = 6 / 14  # of the map's side
_NARROWING = 4  # of the channels, by a branch's convolution


def crop_regions(maps: Maps, centres: Centres, sizes: Architecture, numerics: Numerics) -> Regions:
    """Crops bilinearly, so that a region follows its centre closely. Outside is zero."""
    batch, cells, _, channels = maps.shape
    side = max(round(_REGION_SHARE * cells), 1)
    coordinates = (centres.reshape(batch, -1, 2, 1, 1) - sizes.first_cell) / sizes.stride
    offsets = np.subtract.outer(np.arange(side) - (side - 1) / 2, np.arange(cells))
    shares = jnp.maximum(1 - jnp.abs(coordinates + offsets[None, None, None]), 0)
    across, down = shares[:, :, 0], shares[:, :, 1]
    weights = down[:, :, :, None, :, None] * across[:, :, None, :, None, :]
    regions = jnp.matmul(
        weights.reshape(batch, -1, cells * cells).astype(maps.dtype),
        maps.reshape(batch, -1, channels),
        precision=numerics.precision,
    )
    return regions.reshape(batch, -1, side, side, channels)


def _narrowing_convolution(x: Maps, filters: Array, numerics: Numerics) -> Maps:
    """Convolves 3x3. The nine taps are shifted after the product, where they are narrower."""
    batch, side, _, channels = x.shape
    taps = dot(x, filters.transpose(2, 0, 1, 3).reshape(channels, -1), numerics)
    taps = jnp.pad(taps.reshape(batch, side, side, 9, -1), [(0, 0), (1, 1), (1, 1), (0, 0), (0, 0)])
    offsets = enumerate(itertools.product(range(3), range(3)))
    return reduce(jnp.add, (taps[:, i : i + side, j : j + side, tap] for tap, (i, j) in offsets))


class Branches(nn.Module):
    """For each region, its own 3x3 convolution and dense layer."""

    width: int
    numerics: Numerics

    @nn.compact
    def __call__(self, regions: Regions) -> Float[Array, "batch regions width"]:
        batch, count, side, _, channels = regions.shape
        narrow = max(channels // _NARROWING, 1)

        def branch(x: Maps, filters: Array, shift: Array, kernel: Array, bias: Array) -> Array:
            x = _narrowing_convolution(x, filters, self.numerics).reshape(batch, -1, narrow)
            x = nn.relu(x + shift[None, None]).reshape(batch, -1)
            return nn.relu(dot(x, kernel, self.numerics) + bias[None])

        he_normal = nn.initializers.variance_scaling(2, "fan_in", "normal", batch_axis=0)
        return jax.vmap(branch, (1, 0, 0, 0, 0), 1)(
            regions,
            self.param("filters", he_normal, (count, 3, 3, channels, narrow)),
            self.param("shift", nn.initializers.zeros, (count, narrow)),
            self.param("kernel", SMALL_NORMAL, (count, side * side * narrow, self.width)),
            self.param("bias", nn.initializers.zeros, (count, self.width)),
        )


class RegionBackbone(Trunk):
    """An AU's embedding is the mean of its two branches."""

    aus: tuple[int, ...] = ()

    def setup(self) -> None:
        super().setup()
        self.branches = Branches(self.architecture.width, self.numerics)

    def features(self, images: Maps, landmarks: Landmarks, hooks: Hooks) -> Embeddings:
        maps, centres = self.trunk(images, hooks), au_centres(landmarks, self.aus)
        embeddings = self.branches(crop_regions(maps, centres, self.architecture, self.numerics))
        pairs = embeddings.reshape(len(maps), -1, 2, self.architecture.width)
        return pairs.mean(axis=2).reshape(len(maps), -1)


class PlainBackbone(Trunk):
    """The ablation's baseline: one embedding of the whole map."""

    def setup(self) -> None:
        super().setup()
        self.projection = dense(self.architecture.width, self.numerics)

    def features(self, images: Maps, landmarks: None, hooks: Hooks) -> Embeddings:
        maps = self.trunk(images, hooks).reshape(len(images), -1)
        return nn.relu(self.projection(maps)).astype(jnp.float32)


class Classifier(nn.Module):
    """Two dense layers, after the relation module if the network has one."""

    architecture: Architecture
    aus: tuple[int, ...]
    numerics: Numerics

    @nn.compact
    def __call__(self, features: Embeddings) -> Float[Array, "batch aus"]:
        sizes, count = self.architecture, len(self.aus)
        if sizes.network == "relations":
            encoder = Block(sizes.heads, sizes.block_depth, self.numerics, name="relations")
            tokens = encoder(Tokens(features.reshape(len(features), count, -1)))
            features = tokens.values.reshape(features.shape)
        hidden = nn.relu(dense(sizes.width, self.numerics, "hidden")(features))
        return dense(count, self.numerics, "output")(hidden)


def _regions(sizes: Architecture, aus: tuple[int, ...], numerics: Numerics) -> nn.Module:
    return RegionBackbone(sizes, numerics, aus)


_BRANCHES = "with a branch for each AU's regions"
PLAIN = Network(
    lambda sizes, aus, numerics: PlainBackbone(sizes, numerics), Classifier, "with dense layers"
)
REGIONS = Network(_regions, Classifier, _BRANCHES, reads_landmarks=True)
RELATIONS = Network(_regions, Classifier, f"{_BRANCHES} and a transformer", reads_landmarks=True)
