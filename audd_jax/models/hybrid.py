"""The ResNet-transformer hybrid of Table I, and the AU detector on top of it."""

from dataclasses import dataclass, field

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray, Real

from audd_jax.models.layers import Dense
from audd_jax.models.numerics import Numerics, choose_numerics
from audd_jax.models.parameters import Params, parameter, random_params, shapes_of
from audd_jax.models.products import Maps
from audd_jax.models.resnet import FAMILIES, Stage
from audd_jax.models.transformer import Block, Tokens, layer_norm

SITES = 3  # residual stages, and transformer blocks
TRUNK_STRIDE = 16
Logits = Float[Array, "batch aus"]


@dataclass(frozen=True)
class Architecture:
    trunk: str  # a key of FAMILIES
    stem_width: int
    stage_depths: tuple[int, ...]
    width: int
    heads: int
    block_depth: int
    image_size: int

    @property
    def tokens(self) -> int:
        return (self.image_size // TRUNK_STRIDE) ** 2

    @property
    def stage_channels(self) -> tuple[int, ...]:
        first = self.stem_width * FAMILIES[self.trunk].expansion
        return tuple(first * 2**site for site in range(SITES))

    def normalise(self, pixels: Real[Array, "batch size size 3"]) -> Maps:
        """RGB from 0 to 255, as the pretrained trunk expects it."""
        family = FAMILIES[self.trunk]
        mean, std = jnp.array([[[[family.pixel_mean]]], [[[family.pixel_std]]]])
        return (pixels.astype(jnp.float32) / 255 - mean) / std


BASE = Architecture("resnet50", 64, (3, 4, 9), width=768, heads=12, block_depth=4, image_size=224)
SMALL = Architecture("resnet18", 64, (2, 2, 2), width=128, heads=4, block_depth=1, image_size=64)


class Hybrid(nn.Module):
    """Normalised images to tokens. Methods that work between blocks call the parts in turn."""

    architecture: Architecture
    numerics: Numerics = field(default_factory=lambda: choose_numerics("float32"))

    def setup(self) -> None:
        shape, numerics = self.architecture, self.numerics
        self.stages = [
            Stage(FAMILIES[shape.trunk], numerics, site, shape.stem_width, depth)
            for site, depth in enumerate(shape.stage_depths)
        ]
        self.projection = Dense(shape.width, numerics)
        self.positions = parameter(self, "positions", 1, shape.tokens, shape.width)
        self.blocks = [Block(shape.heads, shape.block_depth, numerics) for _ in range(SITES)]
        self.norm = layer_norm()

    def embed(self, maps: Maps) -> Tokens:
        return self.projection(maps.reshape(len(maps), -1, maps.shape[-1])) + self.positions

    def trunk(self, images: Maps) -> Maps:
        for stage in self.stages:
            images = stage(images)
        return images

    def transformer(self, maps: Maps) -> Tokens:
        tokens = self.embed(maps)
        for block in self.blocks:
            tokens = block(tokens)
        return self.norm(tokens)

    def __call__(self, images: Maps) -> Tokens:
        return self.transformer(self.trunk(images))


class Detector(nn.Module):
    """Normalised images to AU logits: the whole of inference, with no unit and no randomness."""

    architecture: Architecture
    au_count: int
    numerics: Numerics = field(default_factory=lambda: choose_numerics("float32"))

    def setup(self) -> None:
        self.backbone = Hybrid(self.architecture, self.numerics)
        self.head = Dense(self.au_count, Numerics())

    def features(self, images: Maps) -> Float[Array, "batch features"]:
        return self.backbone(images).mean(axis=1)

    def __call__(self, images: Maps) -> Logits:
        return self.head(self.features(images))


def parameter_shapes(module: Hybrid | Detector) -> Params:
    size = module.architecture.image_size
    return shapes_of(module, jax.ShapeDtypeStruct((1, size, size, 3), jnp.float32))


def initialise(module: Hybrid | Detector, *, key: PRNGKeyArray) -> Params:
    return random_params(parameter_shapes(module), key=key)
