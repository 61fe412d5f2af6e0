"""Thresholds chosen on labelled subjects, kept beside the checkpoint that they belong to."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from data_pipelines.atomic import write_text
from data_pipelines.errors import UserError, first_line

FORMAT_VERSION = 1
CALIBRATION_FILE, ROLE = "calibration.json", "calibration"
REMEDY = "Run `audd calibrate --overwrite`, or delete that file."


@dataclass(frozen=True)
class Calibration:
    step: int
    thresholds: dict[str, float]  # by name; an AU with too few examples is left out
    data: dict[str, Any]  # as a record has it for each role
    seen: list[int]  # a hash of each picture, so that evaluation can refuse them


def write_calibration(workdir: Path, calibration: Calibration) -> None:
    content = {"format_version": FORMAT_VERSION} | asdict(calibration)
    write_text(workdir / CALIBRATION_FILE, json.dumps(content, indent=2) + "\n")


def read_calibration(workdir: Path) -> Calibration | None:
    path = workdir / CALIBRATION_FILE
    if not path.exists():
        return None
    try:
        content = json.loads(path.read_bytes())
        if content.pop("format_version") > FORMAT_VERSION:
            raise UserError(f"{path} is from a later release. Upgrade audd-jax.")
        calibration = Calibration(**content)
        if not all(0 <= value <= 1 for value in calibration.thresholds.values()):
            raise ValueError("a threshold is not between 0 and 1")
        if missing := {"dataset", "subjects", "frames"} - calibration.data.keys():
            raise KeyError(min(missing))
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise UserError(f"{path} is damaged ({first_line(error)}). {REMEDY}") from error
    return calibration
