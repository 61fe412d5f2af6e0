"""The only place that says which frames a run trains, adapts, validates and tests on."""

import hashlib
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from ml_collections import ConfigDict

from data_pipelines.aus import UNKNOWN, au_name
from data_pipelines.errors import UserError
from data_pipelines.importers import wild
from data_pipelines.storage.dataset import PreparedDataset, open_dataset
from data_pipelines.storage.index import person

PARTS = ("part1", "part2", "part3")
_ROTATION = {"test": 0, "val": 1, "train": 2}  # parts A, B and C
# In a role's summary: which splits of the shipped `wild` labels it was. Those IDs are public, so
# an export can know its subjects, under whatever name they were prepared.
WILD_SPLITS = "wild_splits"
HELD_OUT_SUBJECTS = 3  # for validation, in three-fold runs within one dataset


@dataclass(frozen=True)
class Frames:
    """Some rows of a prepared dataset."""

    dataset: PreparedDataset
    rows: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)

    def column(self, name: str) -> np.ndarray:
        return self.dataset.frames[name].to_numpy()[self.rows]

    def where(self, selection: np.ndarray) -> "Frames":
        return replace(self, rows=self.rows[selection])

    def labels(self, aus: Iterable[int]) -> np.ndarray:
        """Returns a column for each AU, unknown throughout for one that the dataset lacks."""
        stored = dict(zip(self.dataset.aus, self.dataset.labels[self.rows].T, strict=True))
        unknown = np.full(len(self), UNKNOWN, np.int8)
        return np.stack([stored.get(au, unknown) for au in aus], axis=1)

    def with_any_label(self, aus: Iterable[int]) -> "Frames":
        return self.where((self.labels(aus) != UNKNOWN).any(axis=1))

    def at_most(self, count: int) -> "Frames":
        """Returns evenly spaced frames, so that every subject is represented."""
        return self.where(np.linspace(0, len(self) - 1, min(count, len(self))).astype(int))

    def recordings(self, dataset_name: str) -> np.ndarray:
        """Returns a hash of each frame's video and a dataset's name, or 0 for a photo."""
        digests = self.dataset.recordings[self.rows]
        salt = np.frombuffer(hashlib.sha256(os.fsencode(dataset_name)).digest(), "<u8")[0]
        return np.where(digests, digests ^ salt, digests)

    def hashes(self) -> np.ndarray:
        """Returns the hashes of the pictures and videos, by which `refuse_leak` knows them."""
        videos = self.recordings(self.dataset.name)
        return np.union1d(self.column("digest"), videos[videos != 0])

    def summary(self, aus: Iterable[int] | None = None) -> dict[str, Any]:
        """Returns enough to tell later whether the data changed, with any `aus`' labels."""
        summary = {
            "dataset": self.dataset.name,
            "subjects": sorted(set(self.column("subject"))),
            "frames": len(self),
            "pictures": _hash(self.column("digest")),
        }
        if wild.NOTE in self.dataset.summary.notes:
            summary[WILD_SPLITS] = sorted(set(self.column("split")))
        return summary if aus is None else summary | {"labels": _hash(self.labels(aus))}


def has_parts(dataset: PreparedDataset) -> bool:
    return bool(dataset.frames["split"].isin(PARTS).any())


def stored_name(dataset: PreparedDataset, split: str, fold: int) -> str:
    """Fold k tests on part k and validates on the next. Fixed splits are used as named."""
    if split in _ROTATION and has_parts(dataset):
        return PARTS[(fold - 1 + _ROTATION[split]) % len(PARTS)]
    return split


def select(dataset: PreparedDataset, config: ConfigDict, *splits: str) -> Frames:
    return Frames(dataset, np.flatnonzero(in_splits(dataset.frames, dataset, config, splits)))


def in_splits(
    table: pd.DataFrame, dataset: PreparedDataset, config: ConfigDict, splits: Sequence[str]
) -> np.ndarray:
    """Marks the rows of a dataset's `frames` or `left_out` that these splits name in this run.

    Within one three-part dataset, `val` is a few subjects of its part, and the rest are `train`.
    """
    if "all" in splits:
        return np.ones(len(table), bool)
    stored = table["split"].isin([stored_name(dataset, split, config.fold) for split in splits])
    if config.target or dataset.name != config.source or not has_parts(dataset):
        return stored.to_numpy()
    part = stored_name(dataset, "val", config.fold)
    subjects = np.unique(dataset.frames["subject"][dataset.frames["split"] == part])
    spread = np.linspace(0, len(subjects) - 1, min(HELD_OUT_SUBJECTS, len(subjects))).astype(int)
    moved = (table["split"] == part) & ~table["subject"].isin(subjects[spread])
    return np.where(moved, not {"train", part}.isdisjoint(splits), stored)


@dataclass(frozen=True)
class Protocol:
    aus: tuple[int, ...]
    labelled: Frames
    unlabelled: Frames | None
    validation: Frames  # of the labelled dataset; may be empty
    test: Frames  # only to be kept apart from the others
    selection: Frames | None  # target frames whose labels choose the checkpoint, if asked for
    twins: list[str]  # training subjects who are left out, since they are test subjects too

    def summary(self) -> dict[str, dict[str, Any]]:
        data = {"labelled": self.labelled.summary(self.aus)}
        if self.unlabelled is not None:
            data["unlabelled"] = self.unlabelled.summary()
        if self.selection is not None:
            data["selection"] = self.selection.summary(self.aus)
        return data

    def seen(self) -> np.ndarray:
        parts = [frames for frames in (self.labelled, self.unlabelled) if frames is not None]
        return np.unique(np.concatenate([frames.hashes() for frames in parts]))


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

    # Across domains a three-part source trains on its test part too.
    also = ["test"] if labels_from == "source" and target and has_parts(teacher) else []
    labelled = select(teacher, config, "train", *also)
    test = default_test(target if target is not None and target.aus else teacher, config)
    labelled, twins = _without_twins(labelled, test)
    unlabelled = None
    if adapts:
        unlabelled, more = _without_twins(select(datasets["target"], config, "train"), test)
        twins = sorted({*twins, *more})
    selection = select(target or teacher, config, "val").with_any_label(aus)
    protocol = Protocol(
        aus,
        _required(labelled.with_any_label(aus), "labelled train", fold),
        None if unlabelled is None else _required(unlabelled, "train", fold),
        select(teacher, config, "val").with_any_label(aus),
        test,
        None if config.select_by == "last" else _required(selection, "labelled val", fold),
        twins,
    )
    refuse_leak(test, protocol.summary(), protocol.seen())
    return protocol


def _without_twins(train: Frames, test: Frames) -> tuple[Frames, list[str]]:
    """Leaves out and returns the other IDs that a test picture has, as web photographs may."""
    if train.dataset is not test.dataset:
        return train, []
    repeated = np.isin(train.column("digest"), test.column("digest"))
    twins = sorted(set(train.column("subject")[repeated]) - set(test.column("subject")))
    return train.where(~np.isin(train.column("subject"), twins)), twins


def _test_split(dataset: PreparedDataset, config: ConfigDict) -> str:
    is_source = config.target not in ("", dataset.name) and dataset.name == config.source
    return "val" if is_source and has_parts(dataset) else "test"


def default_test(dataset: PreparedDataset, config: ConfigDict) -> Frames:
    return select(dataset, config, _test_split(dataset, config))


def scored_frames(
    config: ConfigDict, alignment: str, name: str | None, splits: list[str], data_dir: Path | None
) -> tuple[Frames, str]:
    """Returns labelled frames for a run's model, by default its test frames, and their split."""
    data_dir = data_dir or Path(config.data_dir)
    dataset = open_dataset(data_dir, name or config.target or config.source)
    if not name and not dataset.aus:
        dataset = open_dataset(data_dir, config.source)
    if dataset.alignment != alignment:
        raise UserError(
            f"{dataset.name} is aligned {dataset.alignment} but the model was trained on "
            f"{alignment}. Prepare it the same way."
        )
    if set(config.aus).isdisjoint(dataset.aus):
        wanted = " ".join(map(au_name, config.aus))
        raise UserError(f"{dataset.name} has no labels for {wanted}. Choose another --dataset.")
    splits = splits or [_test_split(dataset, config)]
    for split in splits:
        if not len(select(dataset, config, split).with_any_label(config.aus)):
            stored = ", ".join(sorted(set(dataset.frames["split"])))
            raise UserError(
                f"{dataset.name} has no labelled {split} frames. "
                f"Choose a --split among {stored}, or all."
            )
    return select(dataset, config, *splits).with_any_label(config.aus), "+".join(splits)


def refuse_leak(
    test: Frames, data: Mapping[str, Mapping[str, Any]], seen: np.ndarray, use: str = "training"
) -> None:
    """A subject is a dataset plus an ID. Pictures and videos catch people stored under two names.

    Within one dataset a video may show several subjects in turn, and their IDs tell them apart.
    """
    subjects, name = test.column("subject"), test.dataset.name
    trained_on = [used for role, used in data.items() if role != "selection"]
    known = {who for used in trained_on if used["dataset"] == name for who in used["subjects"]}
    if splits := [split for used in trained_on for split in used.get(WILD_SPLITS, ())]:
        known |= wild.subjects_among(splits, test.dataset.frames)
    filmed = np.zeros(len(test), bool)
    for other in {used["dataset"] for used in trained_on} - {name}:
        filmed |= np.isin(test.recordings(other), seen)
    if shared := among(subjects, known):
        cause = f"is in both the {use} and the test data"
    elif shared := sorted(set(subjects[np.isin(test.column("digest"), seen)])):
        cause = f"has a test picture that is also in the {use} data"
    elif shared := sorted(set(subjects[filmed])):
        cause = f"has test frames from a video that is also in the {use} data"
    else:
        return
    others = f" (and {len(shared) - 1} more)" if len(shared) > 1 else ""
    raise UserError(
        f"Subject {shared[0]} of {name}{others} {cause}, so the result would be inflated. "
        "Use a split or a dataset of other people."
    )


def among(subjects: Iterable[str], known: Iterable[str]) -> list[str]:
    """Returns the subjects who are `known`, under any spelling of their IDs."""
    people = set(map(person, known))
    return sorted(subject for subject in set(subjects) if person(subject) in people)


def _hash(array: np.ndarray) -> str:
    return hashlib.sha256(array.tobytes()).hexdigest()[:16]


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


def _required(frames: Frames, kind: str, fold: int) -> Frames:
    if not len(frames):
        split = stored_name(frames.dataset, kind.split()[-1], fold)
        raise UserError(
            f"{frames.dataset.name} has no {kind} frames (split {split}). "
            f"See its splits with `audd inspect {frames.dataset.name}`."
        )
    return frames
