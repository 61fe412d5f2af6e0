"""The convolutional stages that every backbone starts with."""

from dataclasses import field

import flax.linen as nn

from audd_jax.models import resnet, vgg
from audd_jax.models.architecture import VGG, Architecture
from audd_jax.models.numerics import Numerics, choose_numerics
from audd_jax.models.products import Maps


class Trunk(nn.Module):
    """Normalised images to maps. A backbone extends it, so pretrained stages fit any of them."""

    architecture: Architecture
    numerics: Numerics = field(default_factory=lambda: choose_numerics("float32"))

    def setup(self) -> None:
        shape, numerics = self.architecture, self.numerics
        self.stages = [
            vgg.Group(shape.stage_channels[place], depth, numerics)
            if shape.trunk == VGG
            else resnet.Stage(
                resnet.FAMILIES[shape.trunk], numerics, place, shape.stem_width, depth
            )
            for place, depth in enumerate(shape.stage_depths)
        ]

    def trunk(self, images: Maps) -> Maps:
        for stage in self.stages:
            images = stage(images)
        return images

    def __call__(self, images: Maps) -> Maps:
        return self.trunk(images)
