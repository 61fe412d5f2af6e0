"""Facial Action Unit detection that adapts to a new dataset or camera."""

import importlib
from typing import TYPE_CHECKING, Any

from data_pipelines.errors import UserError

if TYPE_CHECKING:
    from audd_jax.inference.predictor import load
    from audd_jax.weights.pretrained import pretrained

    __version__: str

__all__ = ["UserError", "__version__", "load", "pretrained"]
_HOMES = {"load": "audd_jax.inference.predictor", "pretrained": "audd_jax.weights.pretrained"}


def __getattr__(name: str) -> Any:
    # Imported on first use: JAX takes a second to load, and `audd --help` should not wait for it.
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version("audd-jax")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)
