"""How parameters start: one rule, by name and shape."""

import math
from typing import Any

import flax.linen as nn
import jax
import numpy as np
from jaxtyping import Array, PRNGKeyArray

Params = dict[str, Any]


def _mean_and_deviation(name: str, shape: tuple[int, ...]) -> tuple[float, float]:
    if name == "kernel" and len(shape) == 4:
        return 0, math.sqrt(2 / math.prod(shape[:-1]))  # He et al., for convolutions
    if name == "filters":
        return 0, math.sqrt(2 / math.prod(shape[1:-1]))  # a stack of such
    if name in ("kernel", "positions", "class_token"):
        return 0, 0.02
    return float(name in ("scale", "running_var")), 0


def parameter(module: nn.Module, name: str, *shape: int) -> Array:
    mean, deviation = _mean_and_deviation(name, shape)
    return module.param(name, lambda key: mean + deviation * jax.random.normal(key, shape))


def shapes_of(module: nn.Module, *inputs: Any) -> Params:
    return jax.eval_shape(lambda *given: module.init(jax.random.key(0), *given), *inputs)["params"]


def random_params(shapes: Params, *, key: PRNGKeyArray) -> Params:
    """Drawn on the host: `module.init` would compile a generator for every shape, for 20 s."""
    rng = np.random.default_rng(np.asarray(jax.random.key_data(key)))

    def draw(path: Any, leaf: jax.ShapeDtypeStruct) -> np.ndarray:
        mean, deviation = _mean_and_deviation(path[-1].key, leaf.shape)
        if deviation:
            return deviation * rng.standard_normal(leaf.shape, np.float32)
        return np.full(leaf.shape, mean, np.float32)

    return jax.tree.map_with_path(draw, shapes)
