"""Refusing a run that cannot work, before it starts."""

import math
import os
import shutil
import sys
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict

from audd_jax.methods.method import SCHEDULES
from audd_jax.methods.phase import Batch, Faces, Loss, Metrics, Phase, State
from audd_jax.models.architecture import SITES, Architecture
from audd_jax.models.parameters import parameter_shapes
from audd_jax.ops.numerics import PRECISIONS
from audd_jax.protocol import Protocol
from audd_jax.settings.loading import flatten
from audd_jax.tables import BACKBONES, MEANS_OVER_IMAGES, METHODS, NETWORKS
from audd_jax.training.optimiser import OPTIMISERS
from audd_jax.training.parts import mean_over_parts
from audd_jax.training.trainer import Trainer
from data_pipelines.aus import UNKNOWN
from data_pipelines.errors import UserError
from data_pipelines.faces.geometry import AS_GIVEN, CROP_SIZE, MESH_POINTS

_LARGEST_FOR_A_CPU = 128  # pixels
_MAY_BE_ZERO = ("seed", "micro_batches")  # every other whole number counts something
_BELOW = {"source_only_share": 1, "optimiser.ramp_share": 1}
MOST_STEPS = 10**9  # also the limit of any whole number that has none of its own
MOST_IMAGES = 16_384  # in a step
MOST_PARAMETERS = 2 * 10**9
_MOST_DEPTH = 64
_AT_MOST = {
    "seed": 2**31 - 1,
    "epochs": 10**6,
    "batch_size": MOST_IMAGES,
    "mcd.generator_steps": 64,
    "model.image_size": 1024,
    "model.stem_width": 512,
    "model.width": 4096,
    "model.block_depth": _MOST_DEPTH,
}


def check_config(config: ConfigDict) -> None:
    choices: dict[str, Collection[object]] = {
        "method": METHODS,
        "fold": (1, 2, 3),
        "precision": PRECISIONS,
        "select_by": ("last", "target_validation"),
        "model.trunk": BACKBONES,
        "model.network": NETWORKS,
        "optimiser.name": OPTIMISERS,
        "optimiser.schedule": SCHEDULES,
    }
    values = flatten(config)
    for key, allowed in choices.items():
        if values[key] not in allowed:
            _refuse(key, values[key], f"one of {', '.join(map(str, allowed))}")
    method = METHODS[config.method]
    limits = _BELOW | {f"{method.section}.{key}": 1 for key in method.shares}
    users = {METHODS[name].section for name in METHODS if not METHODS.is_shipped(name)} - {""}
    for key, value in values.items():
        if key.rpartition(".")[0] in users and key not in limits:
            continue
        lowest, limit = (
            int(type(value) is int and key not in _MAY_BE_ZERO),
            limits.get(key, math.inf),
        )
        if type(value) in (int, float) and not lowest <= value < limit:
            _refuse(key, value, f"at least {lowest} and below {limit}")
        most = _AT_MOST.get(key, MOST_STEPS if type(value) is int else None)
        if most and value > most:
            _refuse(key, value, f"at most {most:,}")
    if len(set(config.aus)) < len(config.aus):
        _refuse("aus", config.aus, "without repeats")
    _check_model(Architecture(**config.model), config.method)


def check_length(config: ConfigDict) -> None:
    if config.steps > MOST_STEPS:
        _refuse("epochs", config.epochs, f"few enough to take at most {MOST_STEPS:,} steps")


def check_data(trainer: Trainer, protocol: Protocol) -> None:
    dataset = protocol.labelled.dataset
    if trainer.detector.reads_landmarks:
        if dataset.alignment == AS_GIVEN:
            raise UserError(
                f"{dataset.name} has no landmarks, which this network needs. Prepare it without "
                "--aligned."
            )
        parameter_shapes(trainer.detector)  # such a network may refuse an AU
    for phase in trainer.phases:
        if phase.sampler.size > MOST_IMAGES:
            raise UserError(
                f"A step of method {trainer.config.method} would take {phase.sampler.size:,} "
                f"images, and may take {MOST_IMAGES:,}. Lower its keys in docs/config.md."
            )
        phase.sampler.over(protocol.labelled, phase.seed)


def check_division(trainer: Trainer, state: State) -> None:
    """Devices and micro-batches each see a part of the batch, so the loss must be a mean."""
    name, parts = trainer.config.method, jax.device_count() * trainer.step.micro_batches
    if parts == 1 or (name in MEANS_OVER_IMAGES and METHODS.is_shipped(name)):
        return
    if not all(is_mean_over_images(phase, jax.device_get(state)) for phase in trainer.phases):
        raise UserError(
            f"The loss of method {name} is not a mean over images, so dividing its batch into "
            f"{parts} parts would change the result. Train it on one device, with micro_batches=1."
        )


def is_mean_over_images(phase: Phase, state: State) -> bool:
    """Tells whether each image of a random batch gets one gradient from the whole and the halves.

    Target images are compared apart, so that a small term on them is not hidden by the AU loss.
    """
    detector = phase.detector.clone(numerics=phase.detector.numerics.unrounded)
    rng, size, count = (
        np.random.default_rng(0),
        detector.architecture.image_size,
        4 * phase.sampler.group,
    )
    images = list(rng.standard_normal((2, count, size, size, 3), np.float32))
    landmarks: Any = size * rng.random((count, MESH_POINTS, 2), np.float32)
    keys = jax.random.split(jax.random.key(0), (2, count))
    labels: Any = np.repeat([1, 1, 0, UNKNOWN], count // 4)[:, None].repeat(len(detector.aus), 1)
    pairs: list[Any] = []

    def compare(
        state: State, loss: Loss, batch: Batch, *_: Any, **__: Any
    ) -> tuple[State, Metrics]:
        def mean_loss(images: list[Any], parts: int) -> Any:
            target = Faces(images[1], keys[1]) if phase.adapts else None
            source = batch.labelled.replace(images=images[0])
            faces = batch.replace(labelled=source, unlabelled=target)
            return mean_over_parts(lambda part: loss(state.params, part), faces, parts)

        found = [jax.grad(mean_loss, has_aux=True)(images, parts) for parts in (1, 2)]
        pairs.extend(zip(found[0][0], found[1][0], strict=True))
        return state, found[0][1]

    def gradients(state: State) -> Any:
        source = Faces(images[0], keys[0], landmarks if detector.reads_landmarks else None)
        batch = Batch(source, labels, None, guesses=np.float32(labels))
        replace(phase, detector=detector).update(state, batch, phase.draw(phase.steps[-1]), compare)
        return pairs

    return all(
        np.linalg.norm(whole - halves) <= 1e-3 * np.linalg.norm(whole)
        for whole, halves in jax.device_get(jax.jit(gradients)(state))
    )


def check_hardware(model: Architecture) -> None:
    """JAX falls back to the CPU unasked, where the papers' models train for weeks."""
    asked_for_cpu = os.environ.get("JAX_PLATFORMS") == "cpu"
    if jax.default_backend() != "cpu" or asked_for_cpu or not shutil.which("nvidia-smi"):
        return
    message = (
        "This machine has NVIDIA's driver, but JAX sees only the CPU. Check that the job was given "
        "a GPU, and install the `cuda` extra or, for a driver below 580 or a card before Turing "
        "such as a V100, `cuda12` in its place. JAX_PLATFORMS=cpu trains on the CPU."
    )
    if model.image_size > _LARGEST_FOR_A_CPU:
        raise UserError(message)
    print(f"Note: {message}", file=sys.stderr)


def _check_model(model: Architecture, name: str) -> None:
    method, depths, most = METHODS[name], model.stage_depths, model.backbone.most_stages
    if model.network not in (method.networks or NETWORKS):
        _refuse("model.network", model.network, f"{' or '.join(method.networks)} for method {name}")
    if model.backbone.stage is None:
        if depths or model.network != "hybrid" or method.needs_stages:
            raise UserError(
                f"Backbone {model.trunk} has no residual stages, so it needs an empty "
                "model.stage_depths, the network hybrid, and a method that drops no stage's "
                "channels. docs/training.md gives its config."
            )
    elif model.network == "hybrid" and (len(depths) != SITES or min(depths) < 1):
        _refuse("model.stage_depths", depths, "three positive numbers")
    elif not 1 <= len(depths) <= most or min(depths) < 1:
        _refuse("model.stage_depths", depths, f"one to {most} positive numbers")
    if max(depths, default=0) > _MOST_DEPTH:
        _refuse("model.stage_depths", depths, f"at most {_MOST_DEPTH} each")
    # A transformer layer has 12 width² weights, and the hybrid has three blocks of them.
    if model.network == "hybrid" and 36 * model.block_depth * model.width**2 > MOST_PARAMETERS:
        wanted = f"low enough for {MOST_PARAMETERS:,} parameters at model.width={model.width}"
        _refuse("model.block_depth", model.block_depth, wanted)
    if model.span > CROP_SIZE:
        _refuse("model.span", model.span, f"at most {CROP_SIZE}")
    if model.image_size % model.stride:
        _refuse("model.image_size", model.image_size, f"a multiple of {model.stride}")
    if model.width % model.heads:
        _refuse("model.width", model.width, f"a multiple of model.heads ({model.heads})")


def _refuse(key: str, value: object, wanted: str) -> None:
    raise UserError(f"--config.{key} is {value!r}; it must be {wanted}.")
