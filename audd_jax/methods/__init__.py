"""Training methods. A new one is a file here and a line in `RECIPES`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ml_collections import ConfigDict

from audd_jax.methods import audd_plus
from audd_jax.methods.audd import Audd
from audd_jax.methods.dann import Dann
from audd_jax.methods.dta import Dta
from audd_jax.methods.interface import Method
from audd_jax.methods.marl import Marl
from audd_jax.methods.mcd import Mcd
from audd_jax.methods.supervised import Supervised
from audd_jax.methods.warm_up import Ramp, WarmedUp
from audd_jax.models.architecture import HYBRID, NETWORKS, PLAIN, REGIONS, RELATIONS
from audd_jax.models.detector import Detector

Builder = Callable[[ConfigDict, Detector], Method]


def _given_or_epochs(config: ConfigDict, of_epochs: int) -> dict[str, int]:
    return {"steps": config.steps or of_epochs}


@dataclass(frozen=True)
class Recipe:
    build: Builder
    adapts: bool = True  # trains on the target's images, without their labels
    labels_from: str = "source"
    networks: tuple[str, ...] = (HYBRID,)  # those that it can train
    needs_stages: bool = False  # it drops their channels, and DINOv2 has none
    # The keys that fix a run's length, given the steps that its epochs come to.
    length: Callable[[ConfigDict, int], dict[str, int]] = _given_or_epochs
    settings: Callable[[ConfigDict], dict[str, Any]] = lambda config: {}  # other keys that it sets


def _supervised(config: ConfigDict, detector: Detector) -> Method:
    return Supervised(detector)


def _audd(**changes: Any) -> Builder:
    return lambda config, detector: Audd(detector, config.seed, **config.audd.to_dict() | changes)


def _marl(config: ConfigDict, detector: Detector) -> Method:
    return Marl(detector, **config.marl)


def _marl_length(config: ConfigDict, of_epochs: int) -> dict[str, int]:
    first = config.marl.first_steps
    if config.model.network != RELATIONS:
        return dict.fromkeys(("steps", "marl.first_steps"), config.steps or first)
    if config.steps:
        return {"marl.first_steps": max(min(first, config.steps // 2), 1)}
    return {"steps": first + of_epochs}


def _source_only_steps(config: ConfigDict) -> int:
    return int(config.source_only_share * config.steps + 1e-6)


def _ramp(config: ConfigDict) -> Ramp:
    return Ramp(_source_only_steps(config), config.steps)


RECIPES = {
    "source": Recipe(_supervised, adapts=False, networks=NETWORKS),
    "adversarial": Recipe(_audd(drop_ratio=0.0)),
    "cd_unit": Recipe(_audd(token_unit=False), needs_stages=True),
    "td_unit": Recipe(_audd(channel_unit=False)),
    "audd": Recipe(_audd()),
    "audd_plus": Recipe(_supervised, adapts=False, settings=audd_plus.settings),
    "dann": Recipe(lambda config, detector: Dann(detector, _ramp(config), **config.dann)),
    "mcd": Recipe(lambda config, detector: Mcd(detector, _ramp(config), **config.mcd)),
    "dta": Recipe(
        lambda config, detector: Dta(detector, _ramp(config), **config.dta), needs_stages=True
    ),
    "target": Recipe(_supervised, adapts=False, labels_from="target", networks=NETWORKS),
    "marl": Recipe(_marl, adapts=False, networks=(PLAIN, REGIONS, RELATIONS), length=_marl_length),
}


def build_method(config: ConfigDict, detector: Detector) -> Method:
    recipe = RECIPES[config.method]
    method = recipe.build(config, detector)
    if not recipe.adapts:
        return method
    return WarmedUp(Supervised(detector), method, _source_only_steps(config))
