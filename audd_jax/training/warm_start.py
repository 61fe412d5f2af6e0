"""Start a run from a trained model (`init_from`), in place of pretrained weights."""

import sys
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np
from ml_collections import ConfigDict

from audd_jax.models.parameters import Params
from audd_jax.settings.defaults import assigned
from audd_jax.settings.loading import with_values
from audd_jax.thresholds import CALIBRATION
from audd_jax.workdir.record import RUN_FILE, Record, read_record, read_seen
from audd_jax.workdir.trained_model import TrainedModel
from data_pipelines.aus import au_name
from data_pipelines.errors import UserError
from data_pipelines.storage.dataset import open_dataset

_NEEDS_SOURCE = "Adapting needs the labelled source dataset on disk, even with --config.init_from"


def require_source(config: ConfigDict) -> None:
    """Someone who has a trained model may well expect to adapt it with that alone."""
    if not config.source:
        raise UserError(f"{_NEEDS_SOURCE}: pass --config.source=NAME.")
    try:
        open_dataset(Path(config.data_dir), config.source)
    except UserError as error:
        raise UserError(f"{_NEEDS_SOURCE}: {error}") from error


def for_fine_tuning(parent: ConfigDict, config: ConfigDict) -> ConfigDict:
    """Returns `config` with the parent's architecture, and a rate that spares what it has learnt.

    Keys that the user assigned stay as they are.
    """
    values = {f"model.{key}": value for key, value in parent.model.items()}
    if config.optimiser.name == "muon":  # its steps never shrink, however well a model fits
        values["optimiser.learning_rate"] = round(config.optimiser.learning_rate / 10, 12)
    return with_values(config, {key: values[key] for key in values.keys() - assigned(config)})


def inherited_aus(
    parent: TrainedModel, config: ConfigDict, trained: tuple[int, ...]
) -> dict[int, float]:
    """Returns the parent's other AUs, with their thresholds."""
    theirs = zip(parent.detector.aus, parent.thresholds.values, strict=True)
    keeps = config.keep_aus and config.model.network == "hybrid"
    return {au: threshold for au, threshold in theirs if keeps and au not in trained}


def check_parent(parent: TrainedModel, record: Record) -> None:
    config, name = record.config, record.config.init_from
    theirs = parent.record.config
    if flags := [
        f"--config.model.{key}={','.join(map(str, np.atleast_1d(value)))}"
        for key, value in theirs.model.items()
        # Standardising changes no shape, so a run may add it. Losing it would be a slip.
        if value != config.model[key] and (key != "levelled" or value)
    ]:
        raise UserError(
            f"{name} has another architecture. Use the --config that it was trained with, or pass "
            f"{' '.join(flags)}."
        )
    if parent.record.alignment != record.alignment:
        raise UserError(
            f"{name} was trained on faces aligned {parent.record.alignment}, but this data is "
            f"{record.alignment}. Prepare it the same way, or start from another model."
        )
    if config.model.network != "hybrid" and theirs.aus != config.aus:
        raise UserError(
            f"{name} has a network whose layers belong to its AUs. Pass "
            f"--config.aus={','.join(map(str, theirs.aus))}."
        )
    if fresh := [au_name(au) for au in config.aus if au not in theirs.aus]:
        print(f"{name} has no output for {' '.join(fresh)}: starting afresh.", file=sys.stderr)
    if kept := " ".join(map(au_name, record.inherited)):
        print(f"{kept} have no labels here, and follow {name}'s answers.", file=sys.stderr)


def carry_over(fresh: Params, aus: tuple[int, ...], parent: TrainedModel) -> Params:
    """Returns the parent's backbone, and its head's outputs for the AUs that it has."""
    theirs = parent.record.config.aus
    inherited = jax.device_get(parent.params)
    if aus == theirs:
        return inherited
    head = jax.tree.map(np.array, fresh["head"])
    for column, au in enumerate(aus):
        if au in theirs:
            for name, tensor in head.items():
                tensor[..., column] = inherited["head"][name][..., theirs.index(au)]
    return fresh | {"backbone": inherited["backbone"], "head": head}


def with_ancestry(
    record: Record, seen: np.ndarray, parent: TrainedModel | None, workdir: Path
) -> tuple[Record, np.ndarray]:
    """Add what earlier models trained on, so that evaluation refuses those people too.

    A resumed run has no `parent`, which may be gone by now: its workdir has the summary.
    """
    if not record.config.init_from:
        return record, seen
    if parent is None:
        return replace(record, data=read_record(workdir).data), read_seen(workdir)
    earlier = {
        f"{role} earlier": used
        for role, used in parent.record.data.items()
        if role not in ("selection", CALIBRATION)
    }
    folder = Path(record.config.init_from).expanduser()
    if (folder / RUN_FILE).is_file():  # an export keeps no trace of its pictures
        seen = np.union1d(seen, read_seen(folder))
    return replace(record, data=record.data | earlier), seen
