"""Refusing a run that cannot work, before anything is compiled."""

import math
import os
import shutil
import sys
from collections.abc import Collection

import jax
from ml_collections import ConfigDict

from audd_jax.evaluation.protocol import Protocol
from audd_jax.methods import RECIPES
from audd_jax.models.architecture import DINOV2, HYBRID, RELATIONS, SITES, TRUNKS, VGG, Architecture
from audd_jax.models.au_centres import RULES
from audd_jax.models.numerics import PRECISIONS
from audd_jax.settings.loading import flatten
from audd_jax.training.optimiser import OPTIMISERS, SCHEDULES
from audd_jax.training.trainer import Trainer
from data_pipelines.aus import au_name
from data_pipelines.errors import UserError
from data_pipelines.faces.geometry import AS_GIVEN

_CHOICES: dict[str, Collection[object]] = {
    "method": RECIPES,
    "fold": (1, 2, 3),
    "precision": PRECISIONS,
    "select_by": ("last", "target_validation"),
    "model.trunk": TRUNKS,
    "optimiser.name": OPTIMISERS,
    "optimiser.schedule": SCHEDULES,
}
_LARGEST_FOR_A_CPU = 128  # pixels
_MAY_BE_ZERO = ("seed",)  # every other whole number counts something
_BELOW = {
    "seed": 2**31,
    "source_only_share": 1,
    "audd.drop_ratio": 1,
    "dta.drop_rate": 1,
    "dta.budget": 1,
    "optimiser.ramp_share": 1,
}


def check_config(config: ConfigDict) -> None:
    for key, value in flatten(config).items():
        if key in _CHOICES and value not in _CHOICES[key]:
            _refuse(key, value, f"one of {', '.join(map(str, _CHOICES[key]))}")
        if type(value) in (int, float):
            lowest = int(type(value) is int and key not in _MAY_BE_ZERO)
            limit = _BELOW.get(key, math.inf)
            if not lowest <= value < limit:
                _refuse(key, value, f"at least {lowest} and below {limit}")
    if len(set(config.aus)) < len(config.aus):
        _refuse("aus", config.aus, "without repeats")
    _check_model(Architecture(**config.model), config.method)
    devices = jax.device_count()
    only_tasks = config.method == "marl" and config.model.network != RELATIONS
    if config.batch_size % (devices * config.micro_batches) and not only_tasks:
        parts = f"{devices} device(s) times micro_batches={config.micro_batches}"
        _refuse("batch_size", config.batch_size, f"a multiple of {parts}")


def check_data(trainer: Trainer, protocol: Protocol) -> None:
    name, reads_landmarks = (
        protocol.labelled.dataset.name,
        trainer.detector.architecture.reads_landmarks,
    )
    if reads_landmarks and protocol.labelled.dataset.alignment == AS_GIVEN:
        raise UserError(
            f"{name} has no landmarks, which MARL's regions need. Prepare it without --aligned."
        )
    if reads_landmarks and (unplaced := [au for au in protocol.aus if au not in RULES]):
        raise UserError(
            f"MARL has no region for {au_name(unplaced[0])}. Choose --config.aus among "
            f"{','.join(map(str, sorted(RULES)))}."
        )
    plan = trainer.method.plan(0)
    if plan.tasks and not trainer.feed(protocol).can_serve(plan):
        raise UserError(
            f"A task is {plan.tasks.size} labelled frames of one subject, and no training subject "
            f"of {name} has that many. Lower --config.marl.support and --config.marl.query."
        )


def check_hardware(model: Architecture) -> None:
    """JAX falls back to the CPU unasked, where the papers' models train for weeks."""
    asked_for_cpu = os.environ.get("JAX_PLATFORMS") == "cpu"
    if jax.default_backend() != "cpu" or asked_for_cpu or not shutil.which("nvidia-smi"):
        return
    message = (
        "This machine has NVIDIA's driver, but JAX sees only the CPU. Install the `cuda` extra and "
        "check that the job was given a GPU, or set JAX_PLATFORMS=cpu to train on the CPU."
    )
    if model.image_size > _LARGEST_FOR_A_CPU:
        raise UserError(message)
    print(f"Note: {message}", file=sys.stderr)


def _check_model(model: Architecture, method: str) -> None:
    networks, depths = RECIPES[method].networks, model.stage_depths
    if model.network not in networks:
        _refuse("model.network", model.network, f"{' or '.join(networks)} for method {method}")
    if model.trunk == DINOV2:
        if depths or model.network != HYBRID or RECIPES[method].needs_stages:
            raise UserError(
                "DINOv2 has no residual stages, which model.stage_depths, MARL's networks, cd_unit "
                "and dta need. Start from --config=dinov2, with another method."
            )
    elif model.network == HYBRID and (len(depths) != SITES or min(depths) < 1):
        _refuse("model.stage_depths", depths, "three positive numbers")
    elif not 1 <= len(depths) <= (most := 4 if model.trunk == VGG else SITES) or min(depths) < 1:
        _refuse("model.stage_depths", depths, f"one to {most} positive numbers")
    if model.image_size % model.stride:
        _refuse("model.image_size", model.image_size, f"a multiple of {model.stride}")
    if model.width % model.heads:
        _refuse("model.width", model.width, f"a multiple of model.heads ({model.heads})")


def _refuse(key: str, value: object, wanted: str) -> None:
    raise UserError(f"--config.{key} is {value!r}; it must be {wanted}.")
