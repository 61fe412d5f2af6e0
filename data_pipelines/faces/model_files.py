"""The two face models: from the folder that AUDD_FACE_MODELS names, or downloaded once."""

import functools
import hashlib
import os
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import platformdirs

from data_pipelines.errors import UserError


class ModelFile(NamedTuple):
    name: str
    url: str
    sha256: str


YUNET = ModelFile(
    "face_detection_yunet_2023mar.onnx",
    "https://huggingface.co/opencv/face_detection_yunet/resolve/main/"
    "face_detection_yunet_2023mar.onnx",
    "8f2383e4dd3cfbb4553ea8718107fc0423210dc964f9f4280604804ed2552fa4",
)
FACE_MESH = ModelFile(
    "face_landmark.tflite",
    "https://storage.googleapis.com/mediapipe-assets/face_landmark.tflite"
    "?generation=1676316347980492",
    "1055cb9d4a9ca8b8c688902a3a5194311138ba256bcc94e336d8373a5f30c814",
)


def model_bytes(model: ModelFile) -> bytes:
    """Returns the file's content, once its hash has been checked."""
    return _load(model, os.environ.get("AUDD_FACE_MODELS"))


@functools.cache
def _load(model: ModelFile, folder: str | None) -> bytes:
    if folder:
        return _read(model, Path(folder) / model.name)
    cache = platformdirs.user_cache_path("audd") / "face-models"
    with suppress(OSError):
        cache.mkdir(parents=True, exist_ok=True)
    if os.access(cache / model.name, os.R_OK) or os.access(cache, os.W_OK):
        return _read(model, _download(model, cache))
    with tempfile.TemporaryDirectory() as scratch:  # the home folder is read-only
        return _read(model, _download(model, Path(scratch)))


def _read(model: ModelFile, path: Path) -> bytes:
    if not path.is_file():
        raise UserError(
            f"{path}: not in the folder AUDD_FACE_MODELS names; get it from {model.url}"
        )
    content = path.read_bytes()
    # Other weights would move the crops while the alignment kept its name.
    if hashlib.sha256(content).hexdigest() != model.sha256:
        raise UserError(f"{path}: damaged or another version; get it again from {model.url}")
    return content


def _download(model: ModelFile, cache: Path) -> Path:
    import pooch

    try:
        return Path(pooch.retrieve(model.url, f"sha256:{model.sha256}", model.name, cache))
    except (OSError, ValueError) as error:
        raise UserError(
            f"can't download the face models; save {YUNET.url} and {FACE_MESH.url} in a folder, "
            f"as {YUNET.name} and {FACE_MESH.name}, and set AUDD_FACE_MODELS to it"
        ) from error
