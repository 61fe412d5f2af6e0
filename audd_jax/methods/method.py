"""What a method's name stands for: its phases, its config keys and what it needs."""

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import MISSING, dataclass, field, fields
from typing import Any

from ml_collections import ConfigDict

from audd_jax.methods.phase import Adaptation, Phase, Sampler
from audd_jax.models.detector import Detector

# From a share of the steps to a share of the rate. Optax's would run on the device, at every step.
SCHEDULES: dict[str, Callable[[float], float]] = {
    "step": lambda progress: 1.0 if progress < 0.8 else 0.1,
    "staircase": lambda progress: 0.3 ** int(15 * progress),
    "cosine": lambda progress: (1 + math.cos(math.pi * progress)) / 2,
}


@dataclass(frozen=True)
class Method:
    phases: Callable[[ConfigDict, Detector], list[Phase]]
    section: str = ""  # of the config, with its own keys
    defaults: Mapping[str, Any] = field(default_factory=dict)  # of the keys there that it reads
    shares: Collection[str] = ()  # those keys that must stay below 1
    adapts: bool = False  # it trains on the target's images, without their labels
    labels_from: str = "source"
    starts_on_source: bool = False  # its `source_only_steps` are those of the method `source`
    networks: Collection[str] = ()  # those that it can train, if not all
    needs_stages: bool = False  # it drops their channels
    # Returns the keys that fix a run's length, given the steps that its epochs come to.
    length: Callable[[ConfigDict, int], dict[str, int]] = lambda config, of_epochs: {
        "steps": config.steps or of_epochs
    }
    unread: Callable[[ConfigDict], Collection[str]] = lambda config: ()  # given the other keys


def schedule(settings: ConfigDict, steps: range) -> Callable[[int], float]:
    def learning_rate(step: int) -> float:
        done = step - steps.start
        ramp = min(1.0, (done + 1) / max(settings.ramp_share * len(steps), 1))
        return settings.learning_rate * ramp * SCHEDULES[settings.schedule](done / len(steps))

    return learning_rate


def phase_fields(config: ConfigDict, detector: Detector, **changes: Any) -> dict[str, Any]:
    """Returns the fields of a phase that lasts the whole run, with these changes."""
    steps = range(config.steps)
    usual = {"sampler": Sampler(config.batch_size), "schedule": schedule(config.optimiser, steps)}
    return {"detector": detector, "steps": steps, "seed": config.seed} | usual | changes


def source_only_steps(config: ConfigDict) -> int:
    return int(config.source_only_share * config.steps + 1e-6)


def own_defaults(phase: type[Phase]) -> dict[str, Any]:
    return {each.name: each.default for each in fields(phase) if each.default is not MISSING}


def adaptation(
    phase: type[Adaptation],
    fixed: Mapping[str, Any] | None = None,
    section: str = "",
    **options: Any,
) -> Method:
    """Returns a source-only start followed by `phase`, whose fields become config keys.

    An adversary that meets untrained layers can erase the AU signal.
    """
    section, chosen = section or phase.__name__.lower(), dict(fixed or {})
    defaults = {key: value for key, value in own_defaults(phase).items() if key not in chosen}

    def phases(config: ConfigDict, detector: Detector) -> list[Phase]:
        start = source_only_steps(config)
        own = {key: config[section][key] for key in defaults} | chosen
        return [
            Phase(**phase_fields(config, detector, steps=range(start))),
            phase(**phase_fields(config, detector, steps=range(start, config.steps)), **own),
        ]

    usual: Any = {"adapts": True, "starts_on_source": True, "networks": ("hybrid",)}
    return Method(phases, section, defaults, **usual | options)


def _supervised(config: ConfigDict, detector: Detector) -> list[Phase]:
    return [Phase(**phase_fields(config, detector))]


SOURCE = Method(_supervised, starts_on_source=True)
TARGET = Method(_supervised, labels_from="target")
