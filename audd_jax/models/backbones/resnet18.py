"""The first three stages of timm's `resnet18`: the trunk of `small`."""

from audd_jax.models.architecture import SMALL, Architecture, Backbone, Tensors
from audd_jax.models.resnet import BASIC, TIMM_NAMES, ResNet


def _recognise(tensors: Tensors) -> Architecture | None:
    first = tensors.get("stages_0/unit_0/layer_0/conv/kernel")
    return SMALL if first is not None and len(first) == 3 else None


BACKBONE = Backbone(
    ResNet(*BASIC).stage, stem_stride=2, first_cell=0, renames=TIMM_NAMES, recognise=_recognise
)
