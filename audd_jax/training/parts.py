"""A device's share of a batch, worked through in parts, with padding that counts nowhere."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float

from audd_jax.devices import AXIS
from audd_jax.methods.phase import Batch, Loss, Metrics
from audd_jax.models.parameters import Params


def mean_gradients(
    loss: Loss, params: Params, batch: Batch, parts: int, group: int, padding: int
) -> tuple[Params, Metrics]:
    """Returns the gradients and metrics of the mean loss over all devices' real images.

    The last `padding` images of the whole batch are not real. No `group` of images is split.
    """
    devices, groups = jax.lax.axis_size(AXIS), len(batch.labels) // group
    in_a_part = math.ceil(groups / parts)
    parts = math.ceil(groups / in_a_part)  # none is all padding
    shares: Any = batch
    if padding or groups % in_a_part:
        slots, real = np.arange(parts * in_a_part), groups * devices - padding // group
        counts = (slots < groups) & (jax.lax.axis_index(AXIS) * groups + slots < real)
        filled = jax.tree.map(
            lambda array: array.reshape(groups, group, *array.shape[1:])[slots % groups], batch
        )
        loss, shares = _weighted(loss), (filled, counts * (len(slots) * devices / real))

    def gradients(part: Any) -> tuple[Params, Metrics]:
        (value, metrics), grads = jax.value_and_grad(loss, has_aux=True)(params, part)
        return grads, metrics | {"loss": value}

    results = mean_over_parts(gradients, shares, parts)
    # On one device XLA would still copy every gradient.
    return jax.lax.pmean(results, AXIS) if devices > 1 else results


def _weighted(loss: Loss) -> Callable[[Params, Any], tuple[Array, Metrics]]:
    """Returns a mean loss with a weight for each group, so that no method need know of padding."""

    def mean(params: Params, part: tuple[Batch, Float[Array, " groups"]]) -> tuple[Array, Metrics]:
        def of_one(group: Batch, weight: Array) -> tuple[Array, Metrics]:
            return optax.tree.scale(weight, loss(params, group))

        if len(part[1]) == 1:
            return of_one(*jax.tree.map(lambda array: array[0], part))
        return jax.tree.map(lambda values: values.mean(axis=0), jax.vmap(of_one)(*part))

    return mean


def mean_over_parts(compute: Callable[[Any], Any], batch: Any, parts: int) -> Any:
    """Accumulates, so that only one part's activations are in memory at a time."""
    if parts == 1:
        return compute(batch)
    stacked = jax.tree.map(lambda array: array.reshape(parts, -1, *array.shape[1:]), batch)
    shapes = jax.eval_shape(compute, jax.tree.map(lambda array: array[0], stacked))

    def add(total: Any, part: Any) -> tuple[Any, None]:
        return jax.tree.map(lambda sum_, new: sum_ + new / parts, total, compute(part)), None

    # XLA:CPU runs convolution gradients inside a loop many times slower.
    unroll = jax.default_backend() == "cpu"
    return jax.lax.scan(add, jax.tree.map(jnp.zeros_like, shapes), stacked, unroll=unroll)[0]
