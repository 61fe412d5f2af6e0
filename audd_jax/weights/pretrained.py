"""Put pretrained tensors into a backbone, accounting for every one."""

import math

import cv2
import jax
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from audd_jax.models.architecture import BASE, MARL, SMALL, dinov2
from audd_jax.models.detector import initialise
from audd_jax.models.dinov2 import Dinov2
from audd_jax.models.hybrid import Hybrid
from audd_jax.models.parameters import Params
from audd_jax.models.trunk import Trunk
from audd_jax.weights.files import read_weights
from audd_jax.weights.timm_layout import Tensors
from data_pipelines.errors import UserError


def pretrained(name_or_path: str) -> tuple[Trunk, Params]:
    """A float32 backbone and its parameters, from a hub name, a file or a converted folder.

    ResNet-18 weights give `small`, whose transformer is then untrained. VGG19 weights give
    MARL's trunk, which returns maps. DINOv2 returns its class token first.
    """
    return backbone_for(read_weights(str(name_or_path)), str(name_or_path))


def backbone_for(tensors: Tensors, origin: str) -> tuple[Trunk, Params]:
    module: Trunk = Hybrid(BASE if _has_transformer(tensors) else SMALL)
    if "stages_0/conv_0/kernel" in tensors:
        module = Trunk(MARL)
    if "class_token" in tensors:
        encoders = {path.split("/")[1] for path in tensors if path.startswith("blocks_0/")}
        module = Dinov2(dinov2(tensors["class_token"].shape[-1], len(encoders)))
    return module, fill(initialise(module, key=jax.random.key(0)), tensors, origin)


def fill(backbone: Params, tensors: Tensors, origin: str) -> Params:
    """Replace the trunk's parameters, and all the others if `tensors` has a transformer."""
    slots = flatten_dict(backbone, sep="/")
    whole = _has_transformer(tensors)
    if whole and "positions" in slots and tensors["positions"].ndim == 3:
        tensors = tensors | {
            "positions": _resize(tensors["positions"], slots["positions"].shape[1])
        }
    if "positions" not in slots:  # MARL's networks may stop at an earlier stage
        tensors = {
            path: tensor
            for path, tensor in tensors.items()
            if not path.startswith("stages_") or path.partition("/")[0] in backbone
        }
    needed = {path for path in slots if whole or path.startswith("stages_")}
    faults = [f"it lacks {path}" for path in sorted(needed - tensors.keys())]
    faults += [f"{path} has no place in the model" for path in sorted(tensors.keys() - needed)]
    faults += [
        f"{path} is {tensors[path].shape}, not {slots[path].shape}"
        for path in sorted(needed & tensors.keys())
        if tensors[path].shape != slots[path].shape
    ]
    if faults:
        raise UserError(
            f"{origin} does not fit this model: {faults[0]} ({len(faults)} mismatched in all). "
            "`base` takes timm's vit_base_r50_s16_224, the small configs resnet18, MARL vgg19, "
            "and `dinov2` facebook/dinov2-small (docs/training.md has the other sizes)."
        )
    return unflatten_dict(slots | tensors, sep="/")


def _has_transformer(tensors: Tensors) -> bool:
    return "positions" in tensors


def _resize(positions: np.ndarray, tokens: int) -> np.ndarray:
    """Position embeddings for another image size."""
    _, stored, width = positions.shape
    side, new_side = math.isqrt(stored), math.isqrt(tokens)
    if stored == tokens or side * side != stored:
        return positions
    # OpenCV's bicubic weights are PyTorch's, and JAX's are not.
    shares = cv2.resize(np.eye(side), (side, new_side), interpolation=cv2.INTER_CUBIC)
    grid = positions.reshape(side, side, width)
    resized = np.einsum("ab,bcf,dc->adf", shares, grid, shares, optimize=True)
    return resized.astype(np.float32).reshape(1, tokens, width)
