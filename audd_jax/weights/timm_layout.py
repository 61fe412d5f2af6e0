"""timm's tensor names and layouts, translated into this project's."""

import re
from collections.abc import Mapping

import numpy as np

from audd_jax.models.architecture import SITES

Tensors = dict[str, np.ndarray]  # keyed by paths such as "stages_0/stem/conv/kernel"

# Classifiers, the class token, ResNet's fourth stage and VGG's fifth group.
_UNUSED = re.compile(
    r"cls_token|(head|pre_logits|fc|layer4|features\.(28|30|32|34))\..*|.*\.num_batches_tracked"
)
_VGG_GROUPS = (0, 2), (5, 7), (10, 12, 14, 16), (19, 21, 23, 25)
_VGG_LAYERS = {
    str(layer): f"stages_{stage}/conv_{place}"
    for stage, layers in enumerate(_VGG_GROUPS)
    for place, layer in enumerate(layers)
}
_ENCODER_PARTS = {
    "norm1": "attention_norm",
    "attn.qkv": "qkv",
    "attn.proj": "attention_out",
    "norm2": "mlp_norm",
    "mlp.fc1": "mlp_in",
    "mlp.fc2": "mlp_out",
    "ls1": "attention_gain",
    "ls2": "mlp_gain",
}
_SHORTCUT_PARTS = {"0": "conv", "1": "norm", "conv": "conv", "norm": "norm"}


def translate(tensors: Mapping[str, np.ndarray]) -> Tensors:
    """Unknown names are passed through, for the check against the model to report."""
    encoders = {name.split(".")[1] for name in tensors if name.startswith("blocks.")}
    block_depth = max(len(encoders) // SITES, 1)
    return dict(
        _translate_one(name, tensor.astype(np.float32), block_depth)
        for name, tensor in tensors.items()
        if not _UNUSED.fullmatch(name)
    )


def _translate_one(name: str, tensor: np.ndarray, block_depth: int) -> tuple[str, np.ndarray]:
    if name == "pos_embed":
        return "positions", tensor[:, 1:]  # row 0 is the class token's
    layer, _, leaf = name.rpartition(".")
    path = _layer_path(layer.removeprefix("patch_embed.backbone."), block_depth)
    if path is None:
        return name, tensor
    if leaf == "weight" and tensor.ndim == 1:
        leaf = "scale"
    elif leaf == "weight":
        leaf = "kernel"
        tensor = tensor.transpose(*range(2, tensor.ndim), 1, 0)  # outputs come last in Flax
        tensor = tensor.reshape(-1, tensor.shape[-1]) if path == "projection" else tensor
    return f"{path}/{leaf}", tensor


def _layer_path(layer: str, block_depth: int) -> str | None:
    match layer.split("."):
        case ["stem", "conv"] | ["conv1"]:
            return "stages_0/stem/conv"
        case ["stem", "norm"] | ["bn1"]:
            return "stages_0/stem/norm"
        case ["patch_embed", "proj"]:
            return "projection"
        case ["features", index]:
            return _VGG_LAYERS.get(index)
        case ["norm"]:
            return "norm"
        case ["stages", stage, "blocks", unit, *part]:
            return _unit_path(stage, unit, part)
        case [("layer1" | "layer2" | "layer3") as stage, unit, *part]:
            return _unit_path(str(int(stage[-1]) - 1), unit, part)
        case ["blocks", index, *part] if index.isdigit() and ".".join(part) in _ENCODER_PARTS:
            block, encoder = divmod(int(index), block_depth)
            return f"blocks_{block}/encoder_{encoder}/{_ENCODER_PARTS['.'.join(part)]}"
    return None


def _unit_path(stage: str, unit: str, part: list[str]) -> str | None:
    prefix = f"stages_{stage}/unit_{unit}"
    if len(part) == 2 and part[0] == "downsample" and part[1] in _SHORTCUT_PARTS:
        return f"{prefix}/shortcut/{_SHORTCUT_PARTS[part[1]]}"
    if found := re.fullmatch(r"(conv|norm|bn)(\d)", ".".join(part)):
        return f"{prefix}/layer_{int(found[2]) - 1}/{'conv' if found[1] == 'conv' else 'norm'}"
    return None
