"""Pretrained weights from a hub name, a safetensors file or a converted folder."""

import re
from collections.abc import Callable
from pathlib import Path

import huggingface_hub
import numpy as np
import safetensors
import safetensors.numpy

from audd_jax.models.architecture import Backbone, Tensors
from audd_jax.weights.layout import translate
from data_pipelines.atomic import atomic_path
from data_pipelines.errors import UserError

FORMAT_VERSION = 1
CONVERTED_FILE = "backbone.safetensors"
_VERSION_KEY = "audd_backbone_version"
_TIMM_FILE = "model.safetensors"
_NOT_A_HUB_NAME = re.compile(r"^[.~/]|\\|/.*/|\.(safetensors|pth?|bin|npz|ckpt)$")


def read_weights(name_or_path: str) -> Callable[[Backbone], Tensors]:
    """Returns a function that gives the tensors under a backbone's paths."""
    path = _locate(name_or_path)
    try:
        with safetensors.safe_open(path, framework="np") as file:
            version = (file.metadata() or {}).get(_VERSION_KEY)
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except safetensors.SafetensorError as error:
        raise UserError(
            f"{path} is not a whole safetensors file ({error}); pickled weights are never read. "
            f"Use the model's {_TIMM_FILE}."
        ) from error
    if version is None:
        return lambda backbone: translate(tensors, backbone.renames)
    if version != str(FORMAT_VERSION):
        raise UserError(f"{path} has format version {version}; upgrade audd-jax to read it.")
    return lambda backbone: tensors


def write_converted(tensors: Tensors, folder: Path) -> None:
    with atomic_path(folder) as partial:
        partial.mkdir()
        safetensors.numpy.save_file(
            {path: np.ascontiguousarray(tensor) for path, tensor in tensors.items()},
            partial / CONVERTED_FILE,
            metadata={_VERSION_KEY: str(FORMAT_VERSION)},
        )


def _locate(name_or_path: str) -> Path:
    path = Path(name_or_path).expanduser()
    for candidate in (path, path / CONVERTED_FILE, path / _TIMM_FILE):
        if candidate.is_file():
            return candidate
    if path.exists() or _NOT_A_HUB_NAME.search(name_or_path):
        raise UserError(
            f"No weights at {name_or_path}: give a timm name, a safetensors file, or a folder "
            "made by `audd convert`."
        )
    repository = name_or_path if "/" in name_or_path else f"timm/{name_or_path}"
    try:
        return Path(huggingface_hub.hf_hub_download(repository, _TIMM_FILE))
    except Exception as error:  # the errors of its HTTP and Xet clients share no other base
        raise UserError(
            f"{name_or_path} is no file, and could not be downloaded ({type(error).__name__}). "
            f"Fetch https://huggingface.co/{repository}/resolve/main/{_TIMM_FILE} elsewhere and "
            'pass --config.pretrained=FILE, or ask for random weights with --config.pretrained="".'
        ) from error
