"""The config and the random data that both sides of a benchmark work on."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from audd_jax.methods.audd import Sites
from audd_jax.settings.loading import load_config, override
from audd_jax.training.step import Orders
from audd_jax.training.trainer import Trainer
from data_pipelines.batches import framed_size

# Per domain for training, and in all for inference.
BATCHES = {
    ("gpu", "base"): {"train": 36, "infer": 128},
    ("cpu", "base"): {"train": 4, "infer": 8},
    ("gpu", "small"): {"train": 16, "infer": 256},
    ("cpu", "small"): {"train": 16, "infer": 96},
}


def benchmark_config(name: str, overrides: Mapping[str, Any]) -> ConfigDict:
    fixed = {"aus": tuple(range(1, 11)), "steps": 1000, "source_only_share": 0, "pretrained": ""}
    return override(load_config(name), {**fixed, **overrides})


def random_pixels(config: ConfigDict, seed: int = 0) -> dict[str, np.ndarray]:
    rng, side = np.random.default_rng(seed), framed_size(config.model.image_size)
    images = rng.integers(256, size=(2, config.batch_size, side, side, 3), dtype=np.uint8)
    labels = rng.integers(2, size=(config.batch_size, len(config.aus)), dtype=np.int8)
    return {"labelled": images[0], "unlabelled": images[1], "labels": labels}


def orders_for(trainer: Trainer, channel_site: int, token_site: int) -> Orders:
    return trainer.orders(0).replace(plan=Sites(True, np.int32(channel_site), token_site))
