"""Refusing a config that cannot work, before anything is loaded or compiled."""

import math
from collections.abc import Collection

import jax
from ml_collections import ConfigDict

from audd_jax.methods import RECIPES
from audd_jax.models.hybrid import SITES, TRUNK_STRIDE
from audd_jax.models.numerics import PRECISIONS
from audd_jax.models.resnet import FAMILIES
from audd_jax.settings.loading import flatten
from audd_jax.training.optimiser import OPTIMISERS, SCHEDULES
from data_pipelines.errors import UserError

_CHOICES: dict[str, Collection[object]] = {
    "method": RECIPES,
    "fold": (1, 2, 3),
    "precision": PRECISIONS,
    "select_by": ("last", "target_validation"),
    "model.trunk": FAMILIES,
    "optimiser.name": OPTIMISERS,
    "optimiser.schedule": SCHEDULES,
}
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
    model = config.model
    if len(set(config.aus)) < len(config.aus):
        _refuse("aus", config.aus, "without repeats")
    if model.image_size % TRUNK_STRIDE:
        _refuse("model.image_size", model.image_size, f"a multiple of {TRUNK_STRIDE}")
    if model.width % model.heads:
        _refuse("model.width", model.width, f"a multiple of model.heads ({model.heads})")
    if len(model.stage_depths) != SITES or min(model.stage_depths) < 1:
        _refuse("model.stage_depths", model.stage_depths, "three positive numbers")
    devices = jax.device_count()
    if config.batch_size % (devices * config.micro_batches):
        parts = f"{devices} device(s) times micro_batches={config.micro_batches}"
        _refuse("batch_size", config.batch_size, f"a multiple of {parts}")


def _refuse(key: str, value: object, wanted: str) -> None:
    raise UserError(f"--config.{key} is {value!r}; it must be {wanted}.")
