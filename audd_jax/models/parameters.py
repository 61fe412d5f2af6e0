"""A module's parameters: their shapes, and their first values by its own initialisers."""

from collections.abc import Callable, Mapping
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax.traverse_util import flatten_dict, unflatten_dict
from jaxtyping import PRNGKeyArray

Params = dict[str, Any]


def _init(module: Any, shapes: tuple[tuple[int, ...], ...]) -> Callable[[PRNGKeyArray], Params]:
    shapes = shapes or module.input_shapes()
    return lambda key: module.init(key, *map(jnp.ones, shapes))["params"]


def parameter_shapes(module: nn.Module, *input_shapes: tuple[int, ...]) -> Params:
    """Returns the shapes for these inputs or, by default, for the module's `input_shapes()`."""
    return jax.eval_shape(_init(module, input_shapes), jax.random.key(0))


def initialise(
    module: nn.Module,
    *input_shapes: tuple[int, ...],
    key: PRNGKeyArray,
    given: Mapping[str, Any] | None = None,
) -> Params:
    """Returns parameters on the host. Those `given` by path are not drawn, which saves seconds."""
    known = dict(given or {})

    def missing(key: PRNGKeyArray) -> Params:
        drawn = flatten_dict(_init(module, input_shapes)(key), sep="/")
        return {path: tensor for path, tensor in drawn.items() if path not in known}

    # It runs once, and optimising a generator for every tensor would take far longer than that.
    draw = jax.jit(missing, compiler_options={"xla_backend_optimization_level": 0})
    return unflatten_dict(jax.device_get(draw(key)) | known, sep="/")
