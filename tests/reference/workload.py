"""The config and the random data that both sides of a benchmark work on."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from audd_jax.methods.audd import Sites
from audd_jax.settings.loading import load_config, override
from audd_jax.training.step import StepInputs
from audd_jax.training.trainer import Trainer
from data_pipelines.batches import framed_size
from data_pipelines.faces.geometry import MESH_POINTS

# Per domain for training, and in all for inference.
BATCHES = {
    ("gpu", "base"): {"train": 36, "infer": 128},
    ("cpu", "base"): {"train": 4, "infer": 8},
    ("gpu", "small"): {"train": 16, "infer": 256},
    ("cpu", "small"): {"train": 16, "infer": 96},
}


def benchmark_config(name: str, overrides: Mapping[str, Any]) -> ConfigDict:
    config = load_config(name)
    aus = config.aus or (1, 2, 4, 6, 7, 10, 12, 14, 15, 17)
    fixed: dict[str, Any] = {"aus": aus, "steps": 1000, "source_only_share": 0, "pretrained": ""}
    # What the PyTorch side implements. `base` is like this already.
    fixed |= {"degrade": False, "model.levelled": False, "loss.balance": 0}
    fixed |= {"audd.whole_tokens": False, "audd.discriminator_rate": 1}
    if config.optimiser.name == "muon":
        fixed |= {"optimiser.name": "adamw", "optimiser.learning_rate": 5e-4}
    return override(config, {**fixed, **overrides})


def random_pixels(config: ConfigDict, seed: int = 0) -> dict[str, np.ndarray]:
    """A batch for the config's first step."""
    rng, side = np.random.default_rng(seed), framed_size(config.model.image_size)
    meta = config.marl
    count = (
        meta.tasks * (meta.support + meta.query) if config.method == "marl" else config.batch_size
    )
    images = rng.integers(256, size=(2, count, side, side, 3), dtype=np.uint8)
    labels = rng.integers(2, size=(count, len(config.aus)), dtype=np.int8)
    if config.method == "marl":
        landmarks = 64 + 128 * rng.random((count, MESH_POINTS, 2), np.float32)
        return {"labelled": images[0], "labels": labels, "landmarks": landmarks}
    return {"labelled": images[0], "unlabelled": images[1], "labels": labels}


def inputs_for(trainer: Trainer, channel_site: int, token_site: int) -> StepInputs:
    """Returns a middle step's inputs with these sites for AUDD, and otherwise the first step's."""
    if trainer.config.method != "audd":
        return trainer.inputs(0)
    drawn = Sites(np.int32(channel_site), token_site)
    return trainer.inputs(trainer.config.steps // 2 + 1).replace(drawn=drawn)
