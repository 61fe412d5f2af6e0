"""Put pretrained tensors into a backbone, accounting for every one."""

import math

import cv2
import jax
import numpy as np
from flax.traverse_util import flatten_dict

from audd_jax.models.architecture import Tensors
from audd_jax.models.hybrid import Hybrid, Trunk
from audd_jax.models.parameters import Params, initialise, parameter_shapes
from audd_jax.tables import BACKBONES
from audd_jax.weights.files import read_weights
from data_pipelines.errors import UserError

_ADVICE = "docs/training.md says which weights each config takes."


def pretrained(name_or_path: str) -> tuple[Trunk, Params]:
    """Returns a float32 backbone and its parameters, from a hub name, a file or a folder.

    What the weights lack, such as the transformer after a ResNet, is untrained. A trunk that is
    not for the hybrid returns maps.
    """
    module, tensors = recognised(str(name_or_path))
    given = fitted(tensors, parameter_shapes(module), str(name_or_path))
    return module, initialise(module, key=jax.random.key(0), given=given)


def recognised(name_or_path: str) -> tuple[Trunk, Tensors]:
    """Returns the backbone that these weights are for, and the tensors under its paths."""
    tensors_for = read_weights(name_or_path)
    for name in BACKBONES:
        tensors = tensors_for(BACKBONES[name])
        if architecture := BACKBONES[name].recognise(tensors):
            return (Hybrid if architecture.network == "hybrid" else Trunk)(architecture), tensors
    raise UserError(
        f"{name_or_path} is for none of the backbones {', '.join(BACKBONES)}. {_ADVICE}"
    )


def fitted(tensors: Tensors, shapes: Params, origin: str) -> Tensors:
    """Returns the tensors for a backbone's stages or, if they have a transformer, for all of it."""
    slots, whole = flatten_dict(shapes, sep="/"), "positions" in tensors
    if whole and "positions" in slots and tensors["positions"].ndim == 3:
        positions = _resize(tensors["positions"], slots["positions"].shape[1])
        tensors = tensors | {"positions": positions}
    tensors = {  # a network may stop at an earlier stage
        path: tensor
        for path, tensor in tensors.items()
        if whole or not path.startswith("stages_") or path.partition("/")[0] in shapes
    }
    needed = {path for path in slots if whole or path.startswith("stages_")}
    faults = [f"it lacks {path}" for path in sorted(needed - tensors.keys())]
    faults += [f"{path} has no place in the model" for path in sorted(tensors.keys() - needed)]
    faults += [
        f"{path} is {tensors[path].shape}, not {slots[path].shape}"
        for path in sorted(needed & tensors.keys())
        if tensors[path].shape != slots[path].shape
    ]
    if faults or not needed:
        cause = (
            f"{faults[0]} ({len(faults)} mismatched in all)" if faults else "it has no transformer"
        )
        raise UserError(f"{origin} does not fit this model: {cause}. {_ADVICE}")
    return tensors


def _resize(positions: np.ndarray, tokens: int) -> np.ndarray:
    """Returns position embeddings for another image size."""
    _, stored, width = positions.shape
    side, new_side = math.isqrt(stored), math.isqrt(tokens)
    if stored == tokens or side * side != stored:
        return positions
    # OpenCV's bicubic weights are PyTorch's, and JAX's are not.
    shares = cv2.resize(np.eye(side), (side, new_side), interpolation=cv2.INTER_CUBIC)
    grid = positions.reshape(side, side, width)
    resized = np.einsum("ab,bcf,dc->adf", shares, grid, shares, optimize=True)
    return resized.astype(np.float32).reshape(1, tokens, width)
