"""Update directions. The learning rate is data, so changing it compiles nothing."""

from collections.abc import Callable
from typing import Any

import jax
import optax
from ml_collections import ConfigDict

from audd_jax.models.layers import FROZEN_STATISTICS
from audd_jax.training.muon import scale_by_muon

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


def _trainable(params: Any) -> Any:
    return jax.tree.map_with_path(lambda path, _: path[-1].key not in FROZEN_STATISTICS, params)
