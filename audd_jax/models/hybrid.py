"""The ResNet-transformer hybrid of the AUDD paper's Table I, with a hook after each block."""

from collections.abc import Callable
from dataclasses import field
from typing import Any, NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from audd_jax.models.architecture import SITES, Architecture, Network
from audd_jax.models.layers import SMALL_NORMAL, dense
from audd_jax.models.transformer import Block, Tokens, layer_norm
from audd_jax.ops import Maps, Numerics
from audd_jax.ops.numerics import choose_numerics

Features = Float[Array, "batch features"]


class Hooks(NamedTuple):
    """Each takes a site's index and its output, and returns what the network goes on with."""

    after_stage: Callable[[int, Maps], Maps] = lambda site, maps: maps
    after_block: Callable[[int, Tokens], Tokens] = lambda site, tokens: tokens


NO_HOOKS = Hooks()


class Trunk(nn.Module):
    """Normalised images to maps. Every network extends it, so pretrained stages fit them all."""

    architecture: Architecture
    numerics: Numerics = field(default_factory=lambda: choose_numerics("float32"))

    def setup(self) -> None:
        stage: Any = self.architecture.backbone.stage
        sites = range(len(self.architecture.stage_depths))
        self.stages = [stage(self.architecture, site, self.numerics) for site in sites]

    def __call__(self, images: Maps) -> Array:
        return self.trunk(images, NO_HOOKS)

    def trunk(self, maps: Maps, hooks: Hooks) -> Maps:
        for site, stage in enumerate(self.stages):
            maps = hooks.after_stage(site, stage(maps))
        return maps

    @nn.nowrap
    def input_shapes(self) -> list[tuple[int, ...]]:
        return [(1, self.architecture.image_size, self.architecture.image_size, 3)]


class Hybrid(Trunk):
    """Normalised images to tokens."""

    def setup(self) -> None:
        super().setup()
        sizes, backbone = self.architecture, self.architecture.backbone
        self.projection = dense(sizes.width, self.numerics)
        self.positions = self.param("positions", SMALL_NORMAL, (1, sizes.tokens, sizes.width))
        if backbone.class_token:
            self.class_token = self.param("class_token", SMALL_NORMAL, (1, 1, sizes.width))
        options = self.numerics, backbone.layer_scale, backbone.epsilon
        self.blocks = [Block(sizes.heads, sizes.block_depth, *options) for _ in range(SITES)]
        self.norm = layer_norm(backbone.epsilon)

    def __call__(self, images: Maps) -> Array:
        return self.encode(images, NO_HOOKS).values

    def features(self, images: Maps, landmarks: None, hooks: Hooks) -> Features:
        return self.encode(images, hooks).mean()

    def encode(self, images: Maps, hooks: Hooks) -> Tokens:
        """The one forward pass: three residual stages, then three transformer blocks."""
        tokens = self._embed(self.trunk(images, hooks))
        for site, block in enumerate(self.blocks):
            tokens = hooks.after_block(site, block(tokens))
        return tokens.replace(values=self.norm(tokens.values))

    def _embed(self, maps: Maps) -> Tokens:
        # A patch is one cell of the trunk's map or, if there are no stages, a square of pixels.
        batch, cells = len(maps), self.architecture.cells
        patches = maps.reshape(batch, cells, maps.shape[1] // cells, cells, -1).swapaxes(2, 3)
        values = self.projection(patches.reshape(batch, cells**2, -1)) + self.positions
        if not self.architecture.backbone.class_token:
            return Tokens(values)
        return Tokens(jnp.hstack([jnp.tile(self.class_token, (batch, 1, 1)), values]), 1)


NETWORK = Network(
    body=lambda architecture, aus, numerics: Hybrid(architecture, numerics),
    head=lambda architecture, aus, numerics: dense(len(aus), numerics),
    description="with a transformer",
)
