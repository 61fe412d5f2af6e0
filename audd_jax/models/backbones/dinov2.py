"""DINOv2 (Oquab et al., 2024), as Hugging Face has it: patches, a class token and LayerScale."""

from audd_jax.models.architecture import Architecture, Backbone, Tensors
from audd_jax.models.transformer import HUGGING_FACE_NAMES

_NAMES = {
    r"^embeddings\.mask_token": "",  # only pretraining masks patches
    **HUGGING_FACE_NAMES,
    r"\.norm1": ".attention_norm",
    r"\.norm2": ".mlp_norm",
    r"mlp\.fc1": "mlp_in",
    r"mlp\.fc2": "mlp_out",
    r"layer_scale1\.lambda1": "attention_gain.scale",
    r"layer_scale2\.lambda1": "mlp_gain.scale",
}


def dinov2(width: int = 384, block_depth: int = 4, image_size: int = 224) -> Architecture:
    """Returns DINOv2-small by default. Base is 768 wide, and large 1024 wide in blocks of 8."""
    return Architecture("dinov2", 64, (), width, max(width // 64, 1), block_depth, image_size)


def _recognise(tensors: Tensors) -> Architecture | None:
    gains = [path for path in tensors if path.startswith("blocks_0/") and "attention_gain" in path]
    return dinov2(len(tensors[gains[0]]), len(gains)) if gains else None


BACKBONE = Backbone(
    stem_stride=14, class_token=True, layer_scale=True, renames=_NAMES, recognise=_recognise
)
