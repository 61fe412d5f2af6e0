"""PyTorch's names and layouts of tensors, translated into this project's."""

import re
from collections.abc import Mapping

import numpy as np

from audd_jax.models.architecture import SITES, Renames, Tensors


def translate(tensors: Mapping[str, np.ndarray], renames: Renames) -> Tensors:
    """Names that no rule knows pass through, for the check against the model to report."""
    renamed = {}
    for name, tensor in tensors.items():
        for pattern, replacement in renames.items():
            name = re.sub(pattern, replacement, name)
        if name:
            renamed[name] = np.asarray(tensor, np.float32)
    _join_attention(renamed)
    if "positions" in renamed and renamed["positions"].ndim == 3:  # row 0 is the class token's
        first, renamed["positions"] = np.split(renamed["positions"], [1], axis=1)
        if "class_token" in renamed:
            renamed["class_token"] = renamed["class_token"] + first
    encoders = {name.split(".")[1] for name in renamed if name.startswith("encoders.")}
    depth = max(len(encoders) // SITES, 1)
    return dict(_as_flax(name, tensor, depth) for name, tensor in renamed.items())


def _join_attention(tensors: Tensors) -> None:
    for query in [name for name in tensors if ".query." in name]:
        names = [query.replace("query", part) for part in ("query", "key", "value")]
        if all(name in tensors for name in names):
            tensors[query.replace("query", "qkv")] = np.concatenate(list(map(tensors.pop, names)))


def _as_flax(name: str, tensor: np.ndarray, depth: int) -> tuple[str, np.ndarray]:
    if found := re.fullmatch(r"encoders\.(\d+)(\..*)", name):
        name = "blocks_{}.encoder_{}{}".format(*divmod(int(found[1]), depth), found[2])
    *layer, leaf = name.split(".")
    if leaf == "weight":
        leaf = "kernel" if tensor.ndim > 1 else "scale"
    if leaf == "kernel":
        tensor = tensor.transpose(*range(2, tensor.ndim), 1, 0)  # outputs come last in Flax
        tensor = tensor.reshape(-1, tensor.shape[-1]) if layer == ["projection"] else tensor
    return "/".join([*layer, leaf]), tensor
