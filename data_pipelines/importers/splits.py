"""Which split a subject belongs to."""

import functools
import hashlib
import json
from collections.abc import Iterable
from importlib import resources

HELD_OUT_SHARE = 0.15  # of the subjects, for each of val and test


@functools.cache
def published_splits(dataset: str) -> dict[str, str]:
    """Each subject's part or split in "BP4D", "BP4D+", "DISFA" or "GFT"."""
    folds = json.loads(resources.files(__package__).joinpath("folds.json").read_bytes())
    return {subject: split for split, subjects in folds[dataset].items() for subject in subjects}


def split_subjects(subjects: Iterable[str]) -> dict[str, str]:
    """A split that depends on the subjects' names alone, not on their order or on a seed."""
    shuffled = sorted(set(subjects), key=lambda name: hashlib.sha256(name.encode()).digest())
    held_out = max(1, round(HELD_OUT_SHARE * len(shuffled)))
    # With one or two subjects, training comes first and testing second.
    splits = ["train"] + ["test"] * held_out + ["val"] * held_out + ["train"] * len(shuffled)
    return dict(zip(shuffled, splits, strict=False))
