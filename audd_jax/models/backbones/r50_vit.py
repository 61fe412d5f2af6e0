"""timm's `vit_base_r50_s16_224`, less its class token: the paper's model."""

from audd_jax.models.architecture import BASE, CENTRED, Architecture, Backbone, Tensors
from audd_jax.models.resnet import BOTTLENECK, TIMM_NAMES, ResNet

_NAMES = {
    r"^(cls_token|(head|pre_logits)\..*)": "",
    r"^patch_embed\.backbone\.": "",
    r"^stem": "stages_0.stem",
    r"^stages\.(\d)\.blocks\.": r"stages_\1.unit_",
    **TIMM_NAMES,
    r"^patch_embed\.proj": "projection",
    r"^pos_embed": "positions",
    r"^blocks": "encoders",
    r"\.norm1": ".attention_norm",
    r"\.norm2": ".mlp_norm",
    r"attn\.qkv": "qkv",
    r"attn\.proj": "attention_out",
    r"mlp\.fc1": "mlp_in",
    r"mlp\.fc2": "mlp_out",
}


def _recognise(tensors: Tensors) -> Architecture | None:
    return BASE if {"positions", "stages_0/stem/conv/kernel"} <= tensors.keys() else None


BACKBONE = Backbone(
    ResNet(*BOTTLENECK, bit=True).stage,
    stem_stride=2,
    first_cell=1,
    pixels=CENTRED,
    renames=_NAMES,
    recognise=_recognise,
)
