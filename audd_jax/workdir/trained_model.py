"""A model restored from a workdir alone."""

from dataclasses import dataclass
from pathlib import Path

from ml_collections import ConfigDict

from audd_jax.devices import replicated
from audd_jax.models.architecture import Architecture
from audd_jax.models.detector import Detector, parameter_shapes
from audd_jax.models.numerics import choose_numerics
from audd_jax.models.parameters import Params
from audd_jax.workdir.checkpoints import Checkpoints
from audd_jax.workdir.record import Record, read_record
from data_pipelines.errors import UserError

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


def restore_model(workdir: Path) -> TrainedModel:
    record = read_record(workdir)
    detector = build_detector(record.config)
    with Checkpoints(workdir) as checkpoints:
        step = checkpoints.latest if record.config.select_by == "last" else checkpoints.best
        if step is None:
            raise UserError(f"{workdir} has no checkpoint yet. Let training run first.")
        shapes = parameter_shapes(detector)
        params = checkpoints.load(step, {"params": shapes}, replicated())["params"]
    return TrainedModel(record, detector, params, (THRESHOLD,) * len(detector.aus), step)
