"""Update directions and learning rates. The rate is data, so changing it compiles nothing."""

import math
from collections.abc import Callable
from typing import Any

import jax
import optax
from ml_collections import ConfigDict

from audd_jax.models.layers import FROZEN_STATISTICS
from audd_jax.training.muon import scale_by_muon

SCHEDULES: dict[str, Callable[[float], float]] = {
    "step": lambda progress: 1.0 if progress < 0.8 else 0.1,
    "staircase": lambda progress: 0.3 ** int(15 * progress),  # MARL's: every 2 epochs of 30
    "cosine": lambda progress: (1 + math.cos(math.pi * progress)) / 2,
}
# Given the weight decay, the transformations in order. SGD decays as PyTorch's does.
OPTIMISERS: dict[str, Callable[[Any], tuple[optax.GradientTransformation, ...]]] = {
    "sgd": lambda decay: (decay, optax.trace(0.9, nesterov=True)),
    "adamw": lambda decay: (optax.scale_by_adam(), decay),
    "muon": lambda decay: (scale_by_muon(), decay),
}


def build_optimiser(settings: ConfigDict) -> optax.GradientTransformation:
    decay = optax.add_decayed_weights(settings.weight_decay, mask=_trainable)
    clip = [optax.clip_by_global_norm(settings.clip_norm)] if settings.clip_norm else []
    return optax.chain(*clip, *OPTIMISERS[settings.name](decay))


def learning_rate(settings: ConfigDict, step: int, steps: int) -> float:
    ramp = min(1.0, (step + 1) / max(settings.ramp_share * steps, 1))
    return settings.learning_rate * ramp * SCHEDULES[settings.schedule](step / steps)


def _trainable(params: Any) -> Any:
    return jax.tree.map_with_path(lambda path, _: path[-1].key not in FROZEN_STATISTICS, params)
