"""Which frames a run trains, adapts, validates and tests on."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from audd_jax.evaluation.splits import Frames, has_parts, refuse_leak, select, stored_name
from data_pipelines.aus import au_name
from data_pipelines.errors import UserError
from data_pipelines.storage.dataset import PreparedDataset, open_dataset

HELD_OUT_SUBJECTS = 3  # for validation, in three-fold runs within one dataset


@dataclass(frozen=True)
class Protocol:
    aus: tuple[int, ...]
    labelled: Frames
    unlabelled: Frames | None
    validation: Frames  # of the labelled dataset; may be empty
    test: Frames  # only to be kept apart from the others
    selection: Frames | None  # target frames whose labels choose the checkpoint, if asked for

    def describe(self) -> dict[str, dict[str, Any]]:
        data = {"labelled": self.labelled.describe(self.aus)}
        if self.unlabelled is not None:
            data["unlabelled"] = self.unlabelled.describe()
        if self.selection is not None:
            data["selection"] = self.selection.describe(self.aus)
        return data

    def seen(self) -> np.ndarray:
        parts = [frames for frames in (self.labelled, self.unlabelled) if frames is not None]
        return np.unique(np.concatenate([frames.column("digest") for frames in parts]))


def plan_protocol(config: ConfigDict, *, adapts: bool, labels_from: str) -> Protocol:
    for role in (labels_from, "target") if adapts else (labels_from,):
        if not config[role]:
            raise UserError(f"Method {config.method} needs a {role}: pass --config.{role}=NAME.")
    datasets = {
        role: open_dataset(Path(config.data_dir), config[role])
        for role in ("source", "target")
        if config[role]
    }
    teacher, target, fold = datasets[labels_from], datasets.get("target"), config.fold
    aus = _choose_aus(config.aus, teacher, list(datasets.values()))
    if len({dataset.alignment for dataset in datasets.values()}) > 1:
        ways = " but ".join(f"{data.name} is {data.alignment}" for data in datasets.values())
        raise UserError(f"The alignments differ: {ways}. Prepare both without --aligned.")

    labelled, validation = _labelled_and_validation(teacher, target, labels_from, fold)
    tested = target if target is not None and target.aus else teacher
    test = select(tested, fold, default_split(tested, is_source=tested is not (target or teacher)))
    protocol = Protocol(
        aus,
        _required(labelled.with_any_label(aus), "labelled train", fold),
        _required(select(datasets["target"], fold, "train"), "train", fold) if adapts else None,
        validation.with_any_label(aus),
        test,
        None if config.select_by == "last" else _selection(target or teacher, aus, fold),
    )
    refuse_leak(test, protocol.describe(), protocol.seen())
    return protocol


def default_split(dataset: PreparedDataset, *, is_source: bool) -> str:
    """Across domains a three-part source trains on its test part too, leaving only `val`."""
    return "val" if is_source and has_parts(dataset) else "test"


def _labelled_and_validation(
    teacher: PreparedDataset, target: PreparedDataset | None, labels_from: str, fold: int
) -> tuple[Frames, Frames]:
    validation = select(teacher, fold, "val")
    if labels_from == "target" or not has_parts(teacher):
        return select(teacher, fold, "train"), validation
    if target is not None:
        return select(teacher, fold, "train", "test"), validation
    both = select(teacher, fold, "train", "val")
    subjects = np.unique(validation.column("subject"))
    spread = np.linspace(0, len(subjects) - 1, min(HELD_OUT_SUBJECTS, len(subjects))).astype(int)
    held_out = np.isin(both.column("subject"), subjects[spread])
    return both.where(~held_out), both.where(held_out)


def _choose_aus(
    named: tuple[int, ...], teacher: PreparedDataset, datasets: list[PreparedDataset]
) -> tuple[int, ...]:
    if not teacher.aus:
        raise UserError(f"{teacher.name} has no labels to train on; use it as a target only.")
    if missing := [au for au in named if au not in teacher.aus]:
        raise UserError(f"{_codes(teacher)}, not {au_name(missing[0])}. Change --config.aus.")
    shared = set.intersection(*(set(dataset.aus) for dataset in datasets if dataset.aus))
    if not named and not shared:
        raise UserError(
            f"No AU is shared: {'; '.join(map(_codes, datasets))}. Name some with --config.aus."
        )
    return named or tuple(sorted(shared))


def _codes(dataset: PreparedDataset) -> str:
    return f"{dataset.name} codes {' '.join(map(au_name, dataset.aus))}"


def _selection(dataset: PreparedDataset, aus: tuple[int, ...], fold: int) -> Frames:
    return _required(select(dataset, fold, "val").with_any_label(aus), "labelled val", fold)


def _required(frames: Frames, kind: str, fold: int) -> Frames:
    if not len(frames):
        split = stored_name(frames.dataset, kind.split()[-1], fold)
        raise UserError(
            f"{frames.dataset.name} has no {kind} frames (split {split}). "
            f"See its splits with `audd inspect {frames.dataset.name}`."
        )
    return frames
