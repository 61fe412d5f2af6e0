"""MARL's networks: an embedding for each AU from its two regions, and the classifier on those."""

import itertools
from functools import reduce

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from audd_jax.models.architecture import RELATIONS, Architecture
from audd_jax.models.au_centres import Centres
from audd_jax.models.layers import Dense
from audd_jax.models.numerics import Numerics
from audd_jax.models.parameters import parameter
from audd_jax.models.products import Maps, matmul
from audd_jax.models.transformer import Block
from audd_jax.models.trunk import Trunk

Regions = Float[Array, "batch regions side side channels"]
Embeddings = Float[Array, "batch features"]  # one embedding after another
_REGION_SHARE = 6 / 14  # of the map's side
_NARROWING = 4  # of the channels, by a branch's convolution


def crop_regions(maps: Maps, centres: Centres, shape: Architecture, numerics: Numerics) -> Regions:
    """Bilinear, so that a region follows its centre by less than a cell. Outside is zero."""
    batch, cells, _, channels = maps.shape
    side = max(round(_REGION_SHARE * cells), 1)
    places = (centres.reshape(batch, -1, 2, 1, 1) - shape.first_cell) / shape.stride
    offsets = np.subtract.outer(np.arange(side) - (side - 1) / 2, np.arange(cells))
    shares = jnp.maximum(1 - jnp.abs(places + offsets[None, None, None]), 0)
    across, down = shares[:, :, 0], shares[:, :, 1]
    weights = down[:, :, :, None, :, None] * across[:, :, None, :, None, :]
    regions = jnp.matmul(
        weights.reshape(batch, -1, cells * cells).astype(maps.dtype),
        maps.reshape(batch, -1, channels),
        precision=numerics.precision,
    )
    return regions.reshape(batch, -1, side, side, channels)


def _narrowing_convolution(x: Maps, filters: Array, numerics: Numerics) -> Maps:
    """3x3 and padded. The nine taps are shifted after the product, where they are narrower."""
    batch, side, _, channels = x.shape
    taps = matmul(x, filters.transpose(2, 0, 1, 3).reshape(channels, -1), numerics)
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
            return nn.relu(matmul(x, kernel, self.numerics) + bias[None])

        return jax.vmap(branch, (1, 0, 0, 0, 0), 1)(
            regions,
            parameter(self, "filters", count, 3, 3, channels, narrow),
            parameter(self, "shift", count, narrow),
            parameter(self, "kernel", count, side * side * narrow, self.width),
            parameter(self, "bias", count, self.width),
        )


class RegionBackbone(Trunk):
    """An AU's embedding is the mean of its two branches."""

    def setup(self) -> None:
        super().setup()
        self.branches = Branches(self.architecture.width, self.numerics)

    def describe(self, maps: Maps, centres: Centres) -> Embeddings:
        embeddings = self.branches(crop_regions(maps, centres, self.architecture, self.numerics))
        pairs = embeddings.reshape(len(maps), -1, 2, self.architecture.width)
        return pairs.mean(axis=2).reshape(len(maps), -1)


class PlainBackbone(Trunk):
    """The ablation's baseline: one embedding of the whole map."""

    def setup(self) -> None:
        super().setup()
        self.projection = Dense(self.architecture.width, self.numerics)

    def describe(self, maps: Maps, centres: None = None) -> Embeddings:
        return nn.relu(self.projection(maps.reshape(len(maps), -1))).astype(jnp.float32)


class Classifier(nn.Module):
    """Two dense layers, after the relation module if the network has one."""

    architecture: Architecture
    au_count: int

    @nn.compact
    def __call__(self, features: Embeddings) -> Float[Array, "batch aus"]:
        shape, numerics = self.architecture, Numerics()  # too small to gain from bf16
        if shape.network == RELATIONS:
            encoder = Block(shape.heads, shape.block_depth, numerics, name="relations")
            tokens = encoder(features.reshape(len(features), self.au_count, -1))
            features = tokens.reshape(features.shape)
        hidden = nn.relu(Dense(shape.width, numerics, name="hidden")(features))
        return Dense(self.au_count, numerics, name="output")(hidden)
