"""A model restored from a workdir alone."""

from dataclasses import dataclass, replace
from pathlib import Path

from ml_collections import ConfigDict

from audd_jax.models.architecture import Architecture
from audd_jax.models.detector import Detector, parameter_shapes
from audd_jax.models.numerics import choose_numerics
from audd_jax.models.parameters import Params
from audd_jax.workdir.calibration import CALIBRATION_FILE, REMEDY, ROLE, read_calibration
from audd_jax.workdir.checkpoints import (
    load_first_intact,
    saved_steps,
    saved_thresholds,
    scored_steps,
)
from audd_jax.workdir.record import Record, read_record
from data_pipelines.aus import au_name
from data_pipelines.errors import UserError

THRESHOLD = 0.5
# Where a model's thresholds come from.
FIXED, ESTIMATED, CALIBRATED = "fixed", "estimated", "calibrated"


@dataclass(frozen=True)
class TrainedModel:
    record: Record
    detector: Detector
    params: Params
    thresholds: tuple[float, ...]  # an AU is present when its probability reaches this
    step: int
    thresholds_are: str = FIXED


def build_detector(config: ConfigDict) -> Detector:
    architecture = Architecture(**config.model.to_dict())
    return Detector(architecture, tuple(config.aus), choose_numerics(config.precision))


def preferred_steps(workdir: Path, config: ConfigDict) -> list[int]:
    """The checkpoint that the run chooses, then those to fall back to."""
    steps = saved_steps(workdir)
    return scored_steps(workdir) if steps and config.select_by != "last" else steps


def restore_model(workdir: Path) -> TrainedModel:
    model = restore_as_trained(workdir)
    if (calibration := read_calibration(workdir)) is None:
        return model
    if calibration.step != model.step:
        raise UserError(
            f"{workdir / CALIBRATION_FILE} is for step {calibration.step}, and the model is now "
            f"that of step {model.step}. {REMEDY}"
        )
    before = zip(map(au_name, model.detector.aus), model.thresholds, strict=True)
    return replace(
        model,
        record=replace(model.record, data=model.record.data | {ROLE: calibration.data}),
        thresholds=tuple(calibration.thresholds.get(name, value) for name, value in before),
        thresholds_are=CALIBRATED,
    )


def restore_as_trained(workdir: Path) -> TrainedModel:
    record = read_record(workdir)
    detector, steps = build_detector(record.config), preferred_steps(workdir, record.config)
    step, items = load_first_intact(workdir, steps, {"params": parameter_shapes(detector)})
    if estimated := saved_thresholds(workdir, step):
        return TrainedModel(record, detector, items["params"], estimated, step, ESTIMATED)
    return TrainedModel(record, detector, items["params"], (THRESHOLD,) * len(detector.aus), step)
