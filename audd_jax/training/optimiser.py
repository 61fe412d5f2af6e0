"""Update directions. The learning rate is data, so changing it compiles nothing."""

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float
from ml_collections import ConfigDict

from audd_jax.models.layers import FROZEN_STATISTICS

_COEFFICIENTS = 3.4445, -4.775, 2.0315  # of the Newton-Schulz step
_ITERATIONS = 5
_ADAMS_SIZE = 0.2  # of an update's entries, so that Adam's rate and decay serve (Liu et al., 2025)
# Rounding in the Gram matrix grows 200,000-fold, which TensorFloat-32 would not survive.
_dot = partial(jnp.dot, precision="highest")


def scale_by_muon() -> optax.GradientTransformation:
    """Muon (Jordan et al., 2024) for hidden kernels and Adam for the rest, on one momentum.

    Faces share most of what they show, so a gradient is dominated by a few directions that say
    little about AUs. Giving every direction the same weight lets the faint ones be learnt as fast.
    """
    adam = optax.scale_by_adam()

    def direction(path: Any, adams: Array, momentum: Array) -> Array:
        # A group that is one layer is a head or a discriminator.
        if path[-1].key != "kernel" or len(path) == 1:
            return adams
        matrix = momentum.reshape(-1, momentum.shape[-1])
        size = _ADAMS_SIZE * math.sqrt(max(matrix.shape))
        return size * orthogonalised(matrix).reshape(momentum.shape)

    def update(grads: Any, state: Any, params: Any = None) -> tuple[Any, Any]:
        adams, state = adam.update(grads, state)
        return jax.tree.map_with_path(direction, adams, state.mu), state

    return optax.GradientTransformation(adam.init, update)


def orthogonalised(matrix: Float[Array, "rows columns"]) -> Float[Array, "rows columns"]:
    """Runs Optax's iteration on the small Gram matrix: for a 3x3 kernel, 40% of the arithmetic."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    a, b, c = _COEFFICIENTS
    matrix = matrix / (jnp.linalg.norm(matrix) + 1e-12)
    gram, factors = _dot(matrix, matrix.T), []
    for _ in range(_ITERATIONS):
        factors.append(a * jnp.eye(len(gram)) + b * gram + c * _dot(gram, gram))
        gram = _dot(_dot(factors[-1], gram), factors[-1])
    return _dot(reduce(_dot, reversed(factors)), matrix)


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
