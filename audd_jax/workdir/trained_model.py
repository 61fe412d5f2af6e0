"""A model restored from a workdir alone."""

from dataclasses import dataclass
from pathlib import Path

from ml_collections import ConfigDict

from audd_jax.models.architecture import Architecture
from audd_jax.models.detector import Detector, parameter_shapes
from audd_jax.models.numerics import choose_numerics
from audd_jax.models.parameters import Params
from audd_jax.workdir.checkpoints import load_first_intact, saved_steps, scored_steps
from audd_jax.workdir.record import Record, read_record

THRESHOLD = 0.5


@dataclass(frozen=True)
class TrainedModel:
    record: Record
    detector: Detector
    params: Params
    thresholds: tuple[float, ...]  # an AU is present when its probability reaches this
    step: int


def build_detector(config: ConfigDict) -> Detector:
    architecture = Architecture(**config.model.to_dict())
    return Detector(architecture, tuple(config.aus), choose_numerics(config.precision))


def preferred_steps(workdir: Path, config: ConfigDict) -> list[int]:
    """The checkpoint that the run chooses, then those to fall back to."""
    steps = saved_steps(workdir)
    return scored_steps(workdir) if steps and config.select_by != "last" else steps


def restore_model(workdir: Path) -> TrainedModel:
    record = read_record(workdir)
    detector, steps = build_detector(record.config), preferred_steps(workdir, record.config)
    step, items = load_first_intact(workdir, steps, {"params": parameter_shapes(detector)})
    return TrainedModel(record, detector, items["params"], (THRESHOLD,) * len(detector.aus), step)
