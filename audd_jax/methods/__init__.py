"""Training methods. A new one is a file here and a line in `RECIPES`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ml_collections import ConfigDict

from audd_jax.methods.audd import Audd
from audd_jax.methods.interface import Method
from audd_jax.methods.supervised import Supervised
from audd_jax.methods.warm_up import WarmedUp
from audd_jax.models.hybrid import Detector

Builder = Callable[[ConfigDict, Detector], Method]


@dataclass(frozen=True)
class Recipe:
    build: Builder
    adapts: bool = True  # reads the target's images, without their labels
    labels_from: str = "source"


def _supervised(config: ConfigDict, detector: Detector) -> Method:
    return Supervised(detector)


def _audd(**changes: Any) -> Builder:
    return lambda config, detector: Audd(detector, config.seed, **config.audd.to_dict() | changes)


RECIPES = {
    "source": Recipe(_supervised, adapts=False),
    "adversarial": Recipe(_audd(drop_ratio=0.0)),
    "cd_unit": Recipe(_audd(token_unit=False)),
    "td_unit": Recipe(_audd(channel_unit=False)),
    "audd": Recipe(_audd()),
    "target": Recipe(_supervised, adapts=False, labels_from="target"),
}


def build_method(config: ConfigDict, detector: Detector, steps: int) -> Method:
    recipe = RECIPES[config.method]
    method = recipe.build(config, detector)
    if not recipe.adapts:
        return method
    return WarmedUp(Supervised(detector), method, int(config.source_only_share * steps + 1e-6))
