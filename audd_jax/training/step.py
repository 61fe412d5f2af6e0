"""One training step, pmapped over all devices, with its state donated."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import struct
from jaxtyping import Array, PRNGKeyArray

from audd_jax import heap
from audd_jax.devices import AXIS
from audd_jax.methods.losses import AuLoss
from audd_jax.methods.phase import GUESSES, Batch, Faces, Loss, Metrics, Phase, State, Trained
from audd_jax.models.architecture import Architecture
from audd_jax.training.augmentation import blur_and_noise, crop_and_flip, follow_crop_and_flip
from audd_jax.training.parts import mean_gradients
from data_pipelines.batches import centre, framed_size
from data_pipelines.cores import usable_cores
from data_pipelines.faces.geometry import CROP_SIZE

_ON_A_CPU: dict[str, Any] = {"xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED"}


class StepInputs(struct.PyTreeNode):
    """What the host decides about a step. As data, seeds and rates share compiled programs."""

    phase: int = struct.field(pytree_node=False)
    drawn: Any
    seed: np.uint32
    learning_rate: np.float32


class Step:
    """`step(state, inputs, batch)`, with a compiled program for each structure of `inputs`."""

    def __init__(
        self,
        phases: Sequence[Phase],
        loss: AuLoss,
        optimiser: optax.GradientTransformation,
        micro_batches: int,
        degrade: bool,
    ) -> None:
        def step(
            state: State, inputs: StepInputs, batch: dict[str, Array]
        ) -> tuple[State, Metrics]:
            phase, labels = phases[inputs.phase], batch["labels"]
            keys = jax.random.split(jax.random.fold_in(jax.random.key(inputs.seed), state.step))
            augment = partial(_augment, phase.detector.architecture)
            labelled = augment(batch["labelled"], batch.get("landmarks"), degrade, key=keys[0])
            unlabelled = None
            if phase.adapts:  # augmented alike, or an adversary could tell the domains by that
                unlabelled = augment(batch["unlabelled"], None, degrade, key=keys[1])
            padding = len(labels) * jax.lax.axis_size(AXIS) - phase.sampler.size
            gradients_of = partial(mean_gradients, group=phase.sampler.group, padding=padding)
            rates = {name: inputs.learning_rate * phase.rate_factor(name) for name in state.params}
            apply = partial(_apply_gradients, optimiser, rates, micro_batches, gradients_of)
            parent = state.kept.get("parent")
            taught: Any = parent and phase.detector.for_inference().apply(
                {"params": parent}, labelled.images
            )
            guesses = state.kept[GUESSES][batch["places"]] if "places" in batch else None
            faces = Batch(labelled, labels, unlabelled, loss, taught, guesses)
            state, metrics = phase.update(state, faces, inputs.drawn, apply)
            return state.replace(step=state.step + 1), metrics

        self.pmapped = jax.pmap(
            step, AXIS, in_axes=(None, None, 0), out_axes=None, donate_argnums=0
        )
        self.micro_batches = micro_batches
        self.programs: dict[Any, Any] = {}

    def compile(self, state: State, examples: Iterable[tuple[StepInputs, Any]]) -> None:
        """Compiles for these inputs and their batches, each while the next is being traced."""
        # Compiling one takes most of a gigabyte, and keeps several cores busy.
        with ThreadPoolExecutor(math.ceil(usable_cores() / 4)) as threads:
            jobs: dict[Any, Future[Any]] = {}
            for inputs, batch in examples:
                if (kind := jax.tree.structure(inputs)) not in self.programs | jobs:
                    jobs[kind] = threads.submit(compiled, self.pmapped.lower(state, inputs, batch))
            self.programs |= {kind: job.result() for kind, job in jobs.items()}
        heap.leave_room_for_small_blocks()

    def __call__(self, state: State, inputs: StepInputs, batch: Any) -> tuple[State, Metrics]:
        if (kind := jax.tree.structure(inputs)) not in self.programs:
            self.compile(state, [(inputs, batch)])
        return self.programs[kind](state, inputs, batch)


def compiled(lowered: jax.stages.Lowered) -> jax.stages.Compiled:
    program = lowered.compile(_ON_A_CPU if jax.default_backend() == "cpu" else None)
    heap.return_freed_memory()
    return program


def _augment(
    architecture: Architecture,
    framed: Array,
    landmarks: Array | None = None,
    degrade: bool = False,
    *,
    key: PRNGKeyArray,
) -> Faces:
    # Keys follow an image's index in the whole batch, so the number of devices changes nothing.
    indices = jax.lax.axis_index(AXIS) * len(framed) + jnp.arange(len(framed))
    keys = jax.vmap(lambda index: jax.random.split(jax.random.fold_in(key, index)))(indices)
    size, scale = architecture.image_size, framed.shape[1] / CROP_SIZE
    side = min(framed_size(size), framed.shape[1])  # a narrower span does not jitter further
    margin, framed = (framed.shape[1] - side) // 2, centre(framed, side)
    images = jax.vmap(partial(crop_and_flip, size=size))(framed, key=keys[:, 0])
    if degrade:
        own_keys = jax.vmap(lambda key: jax.random.fold_in(key, 1))(keys[:, 0])
        images = jax.vmap(blur_and_noise)(images, key=own_keys)
    if landmarks is not None:
        follow = partial(follow_crop_and_flip, side=side, size=size)
        landmarks = jax.vmap(follow)(landmarks * scale - margin, key=keys[:, 0])
    return Faces(architecture.normalise(images), keys[:, 1], landmarks)


def _apply_gradients(
    optimiser: optax.GradientTransformation,
    rates: Mapping[str, Any],
    micro_batches: int,
    gradients_of: Callable[..., tuple[Any, Metrics]],
    state: State,
    loss: Loss,
    batch: Batch,
    trained: Trained,
    parts: int = 0,
) -> tuple[State, Metrics]:
    grads, metrics = gradients_of(
        lambda groups, part: loss(state.params | groups, part),
        {name: state.params[name] for name in trained},
        batch,
        parts or micro_batches,
    )
    params, moments = dict(state.params), dict(state.optimiser)
    for name, trains in trained.items():
        before = params[name], moments[name]
        direction, moment = optimiser.update(grads[name], moments[name], params[name])
        after = optax.tree.add_scale(params[name], -rates[name], direction), moment
        # A group that sits a step out keeps its momentum and is not decayed.
        params[name], moments[name] = (
            after if trains is True else optax.tree.where(trains, after, before)
        )
    return state.replace(params=params, optimiser=moments), metrics
