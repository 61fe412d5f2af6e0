"""The sizes and kinds that say which model is meant."""

from dataclasses import dataclass

import jax.numpy as jnp
from jaxtyping import Array, Real

from audd_jax.models.products import Maps
from audd_jax.models.resnet import FAMILIES

SITES = 3  # the hybrid's residual stages, and its transformer blocks
VGG = "vgg19"
_IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
# The mean and deviation of the pixels that each trunk was pretrained on.
TRUNKS = {"resnet50": ((0.5,) * 3, (0.5,) * 3), "resnet18": _IMAGENET, VGG: _IMAGENET}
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

    @property
    def reads_landmarks(self) -> bool:
        return self.network in (REGIONS, RELATIONS)

    @property
    def stride(self) -> int:
        """Each stage halves the maps, and a ResNet's stem does so once more."""
        return 2 ** (len(self.stage_depths) + (self.trunk != VGG))

    @property
    def cells(self) -> int:
        """Along each side of the trunk's last map."""
        return self.image_size // self.stride

    @property
    def tokens(self) -> int:
        return self.cells**2

    @property
    def first_cell(self) -> float:
        """The middle of the first cell's receptive field, in pixels from the image's edge.

        Even padding centres a cell on the first of its pixels and SAME padding on the last, which
        at 64 px is an eighth of the face from the middle of a regular grid.
        """
        if self.trunk == VGG:
            return self.stride / 2
        return self.stride - 0.5 if FAMILIES[self.trunk].standardised else 0.5

    @property
    def stage_channels(self) -> tuple[int, ...]:
        first = self.stem_width * (1 if self.trunk == VGG else FAMILIES[self.trunk].expansion)
        return tuple(first * 2**stage for stage in range(len(self.stage_depths)))

    def normalise(self, pixels: Real[Array, "batch size size 3"]) -> Maps:
        """RGB from 0 to 255, as the pretrained trunk expects it."""
        mean, deviation = jnp.array(TRUNKS[self.trunk])[:, None, None, None]
        return (pixels.astype(jnp.float32) / 255 - mean) / deviation


BASE = Architecture("resnet50", 64, (3, 4, 9), width=768, heads=12, block_depth=4, image_size=224)
SMALL = Architecture("resnet18", 64, (2, 2, 2), width=128, heads=4, block_depth=1, image_size=64)
MARL = Architecture(
    VGG, 64, (2, 2, 4, 4), width=150, heads=6, block_depth=1, image_size=224, network=RELATIONS
)
