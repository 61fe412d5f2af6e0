"""The first three stages of timm's `resnet50`, which has BatchNorm."""

from dataclasses import replace

from audd_jax.models.architecture import SMALL, Architecture, Backbone, Tensors
from audd_jax.models.resnet import BOTTLENECK, TIMM_NAMES, ResNet

RESNET50 = replace(SMALL, trunk="resnet50_bn", stage_depths=(3, 4, 6))


def _recognise(tensors: Tensors) -> Architecture | None:
    return RESNET50 if "stages_0/unit_0/layer_2/norm/running_var" in tensors else None


BACKBONE = Backbone(
    ResNet(*BOTTLENECK).stage, stem_stride=2, first_cell=0, renames=TIMM_NAMES, recognise=_recognise
)
