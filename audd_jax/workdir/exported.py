"""A model as a folder that can be shared, and opening a model wherever it is kept.

An export names its datasets and counts their subjects. It holds no subject ID and no local path.
"""

import json
import os
import re
from pathlib import Path, PureWindowsPath
from typing import Any

import huggingface_hub
import jax
import numpy as np
import safetensors.numpy
from flax.traverse_util import flatten_dict, unflatten_dict

from audd_jax import builtin
from audd_jax.devices import replicated
from audd_jax.models.detector import Detector
from audd_jax.models.parameters import Params, parameter_shapes
from audd_jax.protocol import WILD_SPLITS
from audd_jax.settings.loading import build_detector, flatten
from audd_jax.settings.stored import stored_config
from audd_jax.thresholds import FIXED, Thresholds
from audd_jax.workdir.record import RUN_FILE, Record
from audd_jax.workdir.trained_model import TrainedModel, restore_model
from data_pipelines.aus import au_name
from data_pipelines.errors import UserError, first_line

FORMAT_VERSION = 3  # an earlier reader would pass over `model.span`, and give wrong answers
DESCRIPTION_FILE, WEIGHTS_FILE = "config.json", "model.safetensors"
_VERSION_KEY = "audd_export_version"
_HUB_NAME = re.compile(r"(?!runs/)[A-Za-z0-9][\w-]*/\w[\w.-]*")  # runs/ is where workdirs go
_PUBLIC_WEIGHTS = re.compile(r"(timm/)?\w+\.\w*in\d+k\w*|(facebook|google)/[a-z]+\d?-[a-z0-9-]+")
_WITHHELD = "withheld"


def open_model(name: str | os.PathLike[str]) -> TrainedModel:
    """Opens a workdir, an exported folder or, given as a string, `builtin` or a Hub name."""
    path = Path(name).expanduser()
    if (path / RUN_FILE).is_file():
        return restore_model(path)
    if (path / WEIGHTS_FILE).is_file():
        return read_exported(path, str(path))
    if name == builtin.NAME:
        return read_exported(builtin.DETECTOR, builtin.NAME)
    # A slip in the name of a local folder must not be sent anywhere.
    if isinstance(name, str) and _HUB_NAME.fullmatch(name) and not path.parent.exists():
        return read_exported(_download(name), name)
    raise UserError(
        f"No model at {name}: give builtin, a workdir, a folder made by `audd export`, or a "
        "Hugging Face name (owner/name) whose owner is not also a folder here."
    )


def summary(model: TrainedModel) -> dict[str, Any]:
    config = model.record.config
    return {
        _VERSION_KEY: FORMAT_VERSION,
        "aus": [au_name(au) for au in config.aus],
        "thresholds": list(map(float, model.thresholds.values)),
        "thresholds_are": model.thresholds.origin,
        "alignment": model.record.alignment,
        "step": model.step,
        "warning": model.warning,
        "code": model.record.code,
        "data": {
            role: {
                "dataset": PureWindowsPath(used["dataset"]).name,  # splits at either slash
                "subject_count": used.get("subject_count", len(used["subjects"])),
                "frames": used["frames"],
            }
            | ({WILD_SPLITS: used[WILD_SPLITS]} if WILD_SPLITS in used else {})
            for role, used in model.record.data.items()
        },
        "config": {key: _public(key, value) for key, value in flatten(config).items()},
    }


def write_exported(model: TrainedModel, folder: Path, *, half: bool = False) -> None:
    text = json.dumps(summary(model), indent=2) + "\n"
    (folder / DESCRIPTION_FILE).write_text(text, encoding="utf-8")
    tensors = jax.tree.map(np.ascontiguousarray, flatten_dict(model.params, sep="/"))
    if half:  # only the kernels: they are nearly all of it, and a variance may be out of range
        tensors |= {
            key: tensors[key].astype(np.float16) for key in tensors if key.endswith("/kernel")
        }
    # `save_file` would leave it readable by its owner alone.
    (folder / WEIGHTS_FILE).write_bytes(safetensors.numpy.save(tensors))


def read_exported(folder: Path, name: str) -> TrainedModel:
    try:
        description = json.loads((folder / DESCRIPTION_FILE).read_bytes())
        if description[_VERSION_KEY] > FORMAT_VERSION:
            raise UserError(
                f"{name} has format version {description[_VERSION_KEY]}, and this release reads up "
                f"to {FORMAT_VERSION}. Upgrade audd-jax."
            )
        # A later release's other keys are about training.
        config = stored_config(description["config"], skip_unknown=True)
        data = {role: used | {"subjects": []} for role, used in description["data"].items()}
        thresholds = tuple(map(float, description["thresholds"]))
        if description["aus"] != list(map(au_name, config.aus)) or not (
            len(thresholds) == len(config.aus) and all(0 <= value <= 1 for value in thresholds)
        ):
            raise ValueError("its AUs and thresholds disagree")
        detector = build_detector(config)
        params = _read_params(folder / WEIGHTS_FILE, detector)
        record = Record(config, description["alignment"], data, code=description.get("code", []))
        origin = description.get("thresholds_are", FIXED)
        step, warning = description["step"], str(description.get("warning") or "") or None
        return TrainedModel(record, detector, params, Thresholds(thresholds, origin), step, warning)
    except (
        AttributeError,
        FileNotFoundError,
        LookupError,
        TypeError,
        ValueError,
        safetensors.SafetensorError,
    ) as error:
        cause = f"{type(error).__name__}: {first_line(error)}"
        raise UserError(
            f"{name} is damaged, or was not made by `audd export` ({cause}). Export it again."
        ) from error


def _read_params(path: Path, detector: Detector) -> Params:
    stored = safetensors.numpy.load_file(path).items()
    tensors = {
        key: value.astype(np.float32) if value.dtype == np.float16 else value
        for key, value in stored
    }
    shapes = parameter_shapes(detector)
    wanted, found = (
        {(key, tensor.shape, tensor.dtype.name) for key, tensor in group.items()}
        for group in (flatten_dict(shapes, sep="/"), tensors)
    )
    if wanted != found:
        raise ValueError(f"{min(wanted ^ found)[0]} in {path.name} does not fit {DESCRIPTION_FILE}")
    return jax.device_put(unflatten_dict(tensors, sep="/"), replicated())


def _download(repository: str) -> Path:
    try:
        wanted = [DESCRIPTION_FILE, WEIGHTS_FILE]
        return Path(huggingface_hub.snapshot_download(repository, allow_patterns=wanted))
    except Exception as error:  # the errors of its HTTP and Xet clients share no other base
        raise UserError(
            f"{repository} is no folder here, and could not be fetched from Hugging Face "
            f"({type(error).__name__}). Check the name, log in with `hf auth login`, or fetch its "
            f"{DESCRIPTION_FILE} and {WEIGHTS_FILE} elsewhere and name their folder."
        ) from error


def _public(key: str, value: Any) -> Any:
    if not isinstance(value, str) or not value:
        return value
    if key == "init_from" and value == builtin.NAME:
        return value
    if key == "pretrained":
        return value if _PUBLIC_WEIGHTS.fullmatch(value) else _WITHHELD
    return _WITHHELD if key in ("data_dir", "init_from") or re.search(r"[/\\]", value) else value
