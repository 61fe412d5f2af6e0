"""Which model is meant: its sizes, and the names of its backbone and network."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Real

from audd_jax.ops import Maps, Numerics
from audd_jax.tables import BACKBONES, NETWORKS
from data_pipelines.batches import framed_size

SITES = 3  # the hybrid's residual stages, and its transformer blocks
IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
CENTRED = (0.5,) * 3, (0.5,) * 3
Tensors = dict[str, np.ndarray]  # keyed by paths such as "stages_0/stem/conv/kernel"
# Regular expressions and their replacements, applied in order. An empty result is left out.
Renames = Mapping[str, Any]
_FACE_DEVIATION = 0.7  # with its background, an image then has about the usual 1
_NOISE = 2.0  # grey levels. Less than this is not worth amplifying.


@dataclass(frozen=True)
class Backbone:
    """A kind of trunk, and how to read its pretrained weights."""

    # Builds the stage of an index. Without stages, the image is cut into patches.
    stage: Callable[["Architecture", int, Numerics], nn.Module] | None = None
    stem_stride: int = 1  # or the patches' side. Each stage then halves the maps.
    most_stages: int = SITES
    first_cell: float = 0.5  # the middle of its receptive field, from its first pixel to its last
    pixels: tuple[tuple[float, ...], ...] = IMAGENET  # the mean and deviation in pretraining
    class_token: bool = False
    layer_scale: bool = False
    epsilon: float = 1e-6  # of the LayerNorms
    renames: Renames = field(default_factory=dict)  # from a checkpoint's names to our paths
    # Returns the architecture that these tensors are for, if they are this backbone's.
    recognise: Callable[[Tensors], "Architecture | None"] = lambda tensors: None


@dataclass(frozen=True)
class Network:
    """What follows the trunk: `body` has the method `features`, and `head` classifies them."""

    body: Callable[["Architecture", tuple[int, ...], Numerics], nn.Module]
    head: Callable[["Architecture", tuple[int, ...], Numerics], nn.Module]
    description: str  # for the model card
    reads_landmarks: bool = False


@dataclass(frozen=True)
class Architecture:
    trunk: str
    stem_width: int
    stage_depths: tuple[int, ...]
    width: int
    heads: int
    block_depth: int
    image_size: int
    network: str = "hybrid"
    levelled: bool = False  # per-image standardisation
    span: int = 224  # how much of the 256 px crop's side the model sees

    @property
    def backbone(self) -> Backbone:
        return BACKBONES[self.trunk]

    @property
    def after_trunk(self) -> Network:
        return NETWORKS[self.network]

    @property
    def framed_size(self) -> int:
        """The side to which whole crops are shrunk."""
        return framed_size(self.image_size, self.span)

    @property
    def stride(self) -> int:
        return self.backbone.stem_stride * 2 ** len(self.stage_depths)

    @property
    def cells(self) -> int:
        """The side of the trunk's last map."""
        return self.image_size // self.stride

    @property
    def tokens(self) -> int:
        """The number of tokens, without a class token."""
        return self.cells**2

    @property
    def first_cell(self) -> float:
        """The middle of the first cell's receptive field, in pixels from the image's edge.

        Even padding centres a cell on the first of its pixels and SAME padding on the last, which
        at 64 px is an eighth of the face from the middle of a regular grid.
        """
        return 0.5 + self.backbone.first_cell * (self.stride - 1)

    def normalise(self, pixels: Real[Array, "batch size size 3"]) -> Maps:
        """Turns RGB from 0 to 255 into what the network expects."""
        if self.levelled:
            return standardise(pixels)
        mean, deviation = jnp.array(self.backbone.pixels)[:, None, None, None]
        return (pixels.astype(jnp.float32) / 255 - mean) / deviation


def standardise(pixels: Real[Array, "batch size size 3"]) -> Maps:
    """Standardises each colour by the middle of the aligned face, which has no background."""
    images, size = pixels.astype(jnp.float32), pixels.shape[1]
    face = images[:, size * 3 // 16 : size * 7 // 8, size // 4 : size - size // 4]
    mean = face.mean(axis=(1, 2), keepdims=True)
    deviation = jnp.sqrt(jnp.square(face - mean).mean(axis=(1, 2), keepdims=True))
    return (images - mean) * (_FACE_DEVIATION / (deviation + _NOISE))


BASE = Architecture("resnet50", 64, (3, 4, 9), width=768, heads=12, block_depth=4, image_size=224)
SMALL = Architecture("resnet18", 64, (2, 2, 2), width=128, heads=4, block_depth=1, image_size=64)
