"""The tensors of Hugging Face's DINOv2 checkpoints, under the names that timm gives a ViT's."""

import re
from collections.abc import Mapping

import numpy as np

_RENAMED = {
    "embeddings.patch_embeddings.projection": "patch_embed.proj",
    "encoder.layer": "blocks",
    "attention.output.dense": "attn.proj",
    "layer_scale1.lambda1": "ls1.weight",
    "layer_scale2.lambda1": "ls2.weight",
    "layernorm": "norm",
}
_QUERY = re.compile(r"(.*)\.attention\.attention\.query\.(weight|bias)")
_CLASS, _POSITIONS = "embeddings.cls_token", "embeddings.position_embeddings"


def is_dinov2(tensors: Mapping[str, np.ndarray]) -> bool:
    return {_CLASS, _POSITIONS, "encoder.layer.0.layer_scale1.lambda1"} <= tensors.keys()


def as_timm(tensors: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """What is unknown keeps its name, for the check against the model to report."""
    left = dict(tensors)
    left.pop("embeddings.mask_token", None)  # only pretraining masks patches
    left["pos_embed"] = left.pop(_POSITIONS)
    left["class_token"] = left.pop(_CLASS) + left["pos_embed"][:, :1]
    for layer, leaf in (found.groups() for found in map(_QUERY.fullmatch, tensors) if found):
        names = [f"{layer}.attention.attention.{part}.{leaf}" for part in ("query", "key", "value")]
        if all(name in left for name in names):
            left[f"{layer}.attn.qkv.{leaf}"] = np.concatenate([left.pop(name) for name in names])
    pattern = re.compile("|".join(map(re.escape, _RENAMED)))
    return {pattern.sub(lambda old: _RENAMED[old[0]], name): left[name] for name in left}
