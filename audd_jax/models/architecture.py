"""The sizes and kinds that say which model is meant."""

from dataclasses import dataclass

import jax.numpy as jnp
from jaxtyping import Array, Real

from audd_jax.models.levelling import level
from audd_jax.models.products import Maps
from audd_jax.models.resnet import FAMILIES

SITES = 3  # the hybrid's residual stages, and its transformer blocks
VGG, DINOV2 = "vgg19", "dinov2"
_DINOV2_PATCH = 14
_IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
# The mean and deviation of the pixels that each trunk was pretrained on.
TRUNKS = {"resnet50": ((0.5,) * 3,) * 2} | dict.fromkeys(("resnet18", VGG, DINOV2), _IMAGENET)
# What follows the trunk: AUDD's transformer, or MARL's network up to each of its parts.
HYBRID, PLAIN, REGIONS, RELATIONS = NETWORKS = "hybrid", "plain", "regions", "relations"


@dataclass(frozen=True)
class Architecture:
    trunk: str
    stem_width: int
    stage_depths: tuple[int, ...]
    width: int
    heads: int
    block_depth: int
    image_size: int
    network: str = HYBRID
    levelled: bool | None = None  # None in a config lets the method choose, and otherwise means no

    @property
    def reads_landmarks(self) -> bool:
        return self.network in (REGIONS, RELATIONS)

    @property
    def stride(self) -> int:
        """Each stage halves the maps, and a ResNet's stem does so once more."""
        if self.trunk == DINOV2:
            return _DINOV2_PATCH
        return 2 ** (len(self.stage_depths) + (self.trunk != VGG))

    @property
    def cells(self) -> int:
        """Along each side of the trunk's last map."""
        return self.image_size // self.stride

    @property
    def tokens(self) -> int:
        return self.cells**2

    @property
    def class_tokens(self) -> int:
        """They come before the `tokens` of the cells, and are never dropped."""
        return int(self.trunk == DINOV2)

    @property
    def first_cell(self) -> float:
        """The middle of the first cell's receptive field, in pixels from the image's edge.

        Even padding centres a cell on the first of its pixels and SAME padding on the last, which
        at 64 px is an eighth of the face from the middle of a regular grid.
        """
        if self.trunk not in FAMILIES:
            return self.stride / 2
        return self.stride - 0.5 if FAMILIES[self.trunk].standardised else 0.5

    @property
    def stage_channels(self) -> tuple[int, ...]:
        first = self.stem_width * (FAMILIES[self.trunk].expansion if self.trunk in FAMILIES else 1)
        return tuple(first * 2**stage for stage in range(len(self.stage_depths)))

    def normalise(self, pixels: Real[Array, "batch size size 3"]) -> Maps:
        """RGB from 0 to 255, as the pretrained trunk expects it."""
        if self.levelled:
            return level(pixels)
        mean, deviation = jnp.array(TRUNKS[self.trunk])[:, None, None, None]
        return (pixels.astype(jnp.float32) / 255 - mean) / deviation


BASE = Architecture("resnet50", 64, (3, 4, 9), width=768, heads=12, block_depth=4, image_size=224)
SMALL = Architecture("resnet18", 64, (2, 2, 2), width=128, heads=4, block_depth=1, image_size=64)
MARL = Architecture(
    VGG, 64, (2, 2, 4, 4), width=150, heads=6, block_depth=1, image_size=224, network=RELATIONS
)


def dinov2(width: int = 384, block_depth: int = 4, image_size: int = 224) -> Architecture:
    """DINOv2-small by default. Base is 768 wide, and large 1024 wide in blocks of 8."""
    return Architecture(DINOV2, 64, (), width, max(width // 64, 1), block_depth, image_size)
