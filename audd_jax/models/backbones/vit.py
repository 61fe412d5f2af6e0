"""The Vision Transformer (Dosovitskiy et al., 2021), as `google/vit-base-patch16-224` has it."""

from audd_jax.models.architecture import CENTRED, Architecture, Backbone, Tensors
from audd_jax.models.transformer import HUGGING_FACE_NAMES

VIT_BASE = Architecture("vit", 64, (), width=768, heads=12, block_depth=4, image_size=224)
_NAMES = {
    r"^vit\.": "",
    r"^(classifier|pooler)\..*": "",
    **HUGGING_FACE_NAMES,
    r"layernorm_before": "attention_norm",
    r"layernorm_after": "mlp_norm",
    r"intermediate\.dense": "mlp_in",
    r"output\.dense": "mlp_out",
}


def _recognise(tensors: Tensors) -> Architecture | None:
    is_ours = {"class_token", "blocks_0/encoder_0/mlp_in/kernel"} <= tensors.keys()
    return VIT_BASE if is_ours and "blocks_0/encoder_0/mlp_gain/scale" not in tensors else None


BACKBONE = Backbone(
    stem_stride=16,
    pixels=CENTRED,
    class_token=True,
    epsilon=1e-12,
    renames=_NAMES,
    recognise=_recognise,
)
