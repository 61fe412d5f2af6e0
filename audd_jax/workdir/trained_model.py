"""A model restored from a workdir alone."""

from dataclasses import dataclass, replace
from pathlib import Path

from audd_jax.models.detector import Detector
from audd_jax.models.parameters import Params, parameter_shapes
from audd_jax.settings.loading import build_detector
from audd_jax.thresholds import CALIBRATION, Thresholds, read_calibration
from audd_jax.workdir import checkpoints
from audd_jax.workdir.collapse import known_against
from audd_jax.workdir.int8 import Int8Model
from audd_jax.workdir.logs import read_metrics
from audd_jax.workdir.record import Record, read_record


@dataclass(frozen=True)
class TrainedModel:
    record: Record
    detector: Detector
    params: Params
    thresholds: Thresholds
    step: int
    warning: str | None = None  # what is known against it
    int8: Int8Model | None = None  # the same weights in 8 bits, if an export has them


def restore_model(workdir: Path, *, calibrated: bool = True) -> TrainedModel:
    record, steps = read_record(workdir), checkpoints.saved_steps(workdir)
    if steps and record.config.select_by != "last":
        steps = checkpoints.scored_steps(workdir)
    detector = build_detector(record.config)
    shapes = {"params": parameter_shapes(detector)}
    step, items = checkpoints.load_first_intact(workdir, steps, shapes)
    estimated = checkpoints.saved_thresholds(workdir, step)
    thresholds = Thresholds.of_checkpoint(estimated, len(detector.aus))
    values = map(record.inherited.get, detector.aus, thresholds.values)
    thresholds = thresholds._replace(values=tuple(values))
    if calibrated and (calibration := read_calibration(workdir)):
        thresholds = calibration.applied(thresholds, detector.aus, step, workdir)
        record = replace(record, data=record.data | {CALIBRATION: calibration.data})
    warning = known_against(read_metrics(workdir), step, record.config.steps)
    return TrainedModel(record, detector, items["params"], thresholds, step, warning)
