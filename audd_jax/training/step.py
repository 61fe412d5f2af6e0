"""One training step, pmapped over all devices, with its state donated."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import struct
from jax.typing import ArrayLike
from jaxtyping import Array, PRNGKeyArray

from audd_jax.devices import AXIS
from audd_jax.evaluation.scoring import framed_centres
from audd_jax.methods.interface import Batch, Faces, Loss, Method, Metrics, Plan, State
from audd_jax.methods.losses import AuLoss
from audd_jax.models.detector import Detector
from audd_jax.training.augmentation import crop_and_flip, degrade, follow_crop_and_flip


class Orders(struct.PyTreeNode):
    """What the host decides about a step. As data, seeds and rates share compiled programs."""

    plan: Plan
    seed: np.uint32
    learning_rate: np.float32


def build_step(
    method: Method,
    detector: Detector,
    loss: AuLoss,
    optimiser: optax.GradientTransformation,
    micro_batches: int,
    degraded: bool,
) -> Any:
    """`step(state, orders, pixels)`, where `pixels` is a batch from `Feed`."""

    def step(state: State, orders: Orders, pixels: dict[str, Array]) -> tuple[State, Metrics]:
        plan, labels = orders.plan, pixels["labels"]
        keys = jax.random.split(jax.random.fold_in(jax.random.key(orders.seed), state.step))
        labelled = _faces(
            detector, pixels["labelled"], pixels.get("landmarks"), degraded=degraded, key=keys[0]
        )
        unlabelled = _faces(detector, pixels["unlabelled"], key=keys[1]) if plan.adapting else None
        # Tasks that only fill the devices add nothing to a sum, and must not count in its mean.
        gain = len(labels) * jax.lax.axis_size(AXIS) / plan.tasks.images if plan.tasks else 1
        parts = micro_batches
        if plan.tasks and plan.tasks.by_subject and detector.numerics.platform == "cpu":
            # XLA:CPU runs separate tasks on separate cores, and a vectorised product on about one.
            parts = len(labels) // plan.tasks.size
        descend = partial(_descend, optimiser, orders.learning_rate, parts, gain)
        batch = Batch(labelled, labels, unlabelled, loss)
        state, metrics = method.update(state, batch, plan, descend)
        return state.replace(step=state.step + 1), metrics

    return jax.pmap(step, AXIS, in_axes=(None, None, 0), out_axes=None, donate_argnums=0)


def _faces(
    detector: Detector,
    framed: Array,
    landmarks: Array | None = None,
    *,
    degraded: bool = False,
    key: PRNGKeyArray,
) -> Faces:
    # Keys follow an image's place in the whole batch, so the number of devices changes nothing.
    places = jax.lax.axis_index(AXIS) * len(framed) + jnp.arange(len(framed))
    keys = jax.vmap(lambda place: jax.random.split(jax.random.fold_in(key, place)))(places)
    size = detector.architecture.image_size
    images = jax.vmap(partial(crop_and_flip, size=size))(framed, key=keys[:, 0])
    if degraded:
        own_keys = jax.vmap(lambda key: jax.random.fold_in(key, 1))(keys[:, 0])
        images = jax.vmap(degrade)(images, key=own_keys)
    if (centres := framed_centres(detector, landmarks)) is not None:
        follow = partial(follow_crop_and_flip, aus=detector.aus, side=framed.shape[1], size=size)
        centres = jax.vmap(follow)(centres, key=keys[:, 0])
    return Faces(detector.architecture.normalise(images), keys[:, 1], centres)


def _descend(
    optimiser: optax.GradientTransformation,
    learning_rate: np.float32,
    micro_batches: int,
    gain: float,
    state: State,
    loss: Loss,
    batch: Batch,
    groups: Mapping[str, ArrayLike],
) -> tuple[State, Metrics]:
    def gradients(part: Batch) -> tuple[Any, Metrics]:
        (value, metrics), grads = jax.value_and_grad(
            lambda trained: loss(state.params | trained, part), has_aux=True
        )({name: state.params[name] for name in groups})
        return optax.tree.scale(gain, (grads, metrics | {"loss": value}))

    grads, metrics = _mean_over_parts(gradients, batch, micro_batches)
    if jax.lax.axis_size(AXIS) > 1:  # on one device XLA would still copy every gradient
        grads, metrics = jax.lax.pmean((grads, metrics), AXIS)
    params, moments = dict(state.params), dict(state.optimiser)
    for name, trains in groups.items():
        before = params[name], moments[name]
        direction, moment = optimiser.update(grads[name], moments[name], params[name])
        after = optax.tree.add_scale(params[name], -learning_rate, direction), moment
        # A group that sits a step out keeps its momentum and is not decayed.
        params[name], moments[name] = (
            after if trains is True else jax.tree.map(partial(jnp.where, trains), after, before)
        )
    return state.replace(params=params, optimiser=moments), metrics


def _mean_over_parts(compute: Any, batch: Batch, parts: int) -> Any:
    """Gradient accumulation: only one part's activations are in memory at a time."""
    if parts == 1:
        return compute(batch)
    stacked = jax.tree.map(lambda array: array.reshape(parts, -1, *array.shape[1:]), batch)
    shapes = jax.eval_shape(compute, jax.tree.map(lambda array: array[0], stacked))

    def add(total: Any, part: Batch) -> tuple[Any, None]:
        return jax.tree.map(lambda sum_, new: sum_ + new / parts, total, compute(part)), None

    # XLA:CPU runs convolution gradients inside a loop many times slower.
    unroll = jax.default_backend() == "cpu"
    return jax.lax.scan(add, jax.tree.map(jnp.zeros_like, shapes), stacked, unroll=unroll)[0]
