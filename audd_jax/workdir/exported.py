"""A model as a folder that can be shared, and opening any model in JAX.

An export names its datasets and counts their subjects. It holds no subject ID and no local path.
"""

import json
import os
import re
from pathlib import Path, PureWindowsPath
from typing import Any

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
from audd_jax.workdir.folders import (
    DESCRIPTION_FILE,
    FORMAT_VERSION,
    INT8_FILE,
    RUN_FILE,
    VERSION_KEY,
    WEIGHTS_FILE,
    described_export,
    find_model,
)
from audd_jax.workdir.int8 import read_int8
from audd_jax.workdir.record import Record
from audd_jax.workdir.trained_model import TrainedModel, restore_model
from data_pipelines.aus import au_name

_PUBLIC_WEIGHTS = re.compile(r"(timm/)?\w+\.\w*in\d+k\w*|(facebook|google)/[a-z]+\d?-[a-z0-9-]+")
_WITHHELD = "withheld"


def open_model(name: str | os.PathLike[str]) -> TrainedModel:
    """Opens a workdir, an exported folder or, given as a string, `builtin` or a Hub name."""
    folder = find_model(name)
    if (folder / RUN_FILE).is_file():
        return restore_model(folder)
    return read_exported(folder, str(name))


def summary(model: TrainedModel) -> dict[str, Any]:
    config = model.record.config
    return {
        VERSION_KEY: FORMAT_VERSION,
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
    if model.int8:
        (folder / INT8_FILE).write_bytes(model.int8.graph)


def read_exported(folder: Path, name: str) -> TrainedModel:
    with described_export(folder, name) as description:
        # A later release's other keys are about training.
        config = stored_config(description["config"], skip_unknown=True)
        data = {role: used | {"subjects": []} for role, used in description["data"].items()}
        detector = build_detector(config)
        params = _read_params(folder / WEIGHTS_FILE, detector)
        record = Record(config, description["alignment"], data, code=description.get("code", []))
        origin = description.get("thresholds_are", FIXED)
        thresholds = Thresholds(description["thresholds"], origin)
        int8 = read_int8(folder, name) if (folder / INT8_FILE).is_file() else None
        step, warning = description["step"], description["warning"]
        return TrainedModel(record, detector, params, thresholds, step, warning, int8)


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


def _public(key: str, value: Any) -> Any:
    if not isinstance(value, str) or not value:
        return value
    if key == "init_from" and value == builtin.NAME:
        return value
    if key == "pretrained":
        return value if _PUBLIC_WEIGHTS.fullmatch(value) else _WITHHELD
    return _WITHHELD if key in ("data_dir", "init_from") or re.search(r"[/\\]", value) else value
