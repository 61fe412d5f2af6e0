"""What is published about each dataset: its subjects' parts, and how often each AU occurs."""

import functools
import json
from collections.abc import Iterable
from importlib import resources

from data_pipelines.errors import UserError

# Percent of frames. GFT's are those of its test split; BP4D+'s are unconfirmed.
# fmt: off
RATES = {
    "BP4D": {1: 21.1, 2: 17.0, 4: 20.3, 6: 46.1, 7: 54.9, 10: 59.4, 12: 56.2, 14: 46.6, 15: 16.9,
             17: 34.4, 23: 16.5, 24: 15.1},
    "BP4D+": {1: 9.7, 2: 8.2, 4: 5.8, 6: 49.8, 7: 66.3, 10: 64.8, 12: 57.9, 14: 60.1, 15: 10.7,
              17: 13.0, 23: 16.7, 24: 3.9},
    "DISFA": {1: 5.0, 2: 4.0, 4: 15.0, 6: 7.9, 9: 4.2, 12: 12.9, 25: 27.8, 26: 8.9},
    "GFT": {1: 4.1, 2: 14.0, 4: 3.3, 6: 27.5, 7: 48.6, 10: 24.2, 12: 29.6, 14: 2.9, 15: 10.4,
            17: 31.5, 23: 28.3, 24: 13.1},
}
# fmt: on
RATES_SPLIT = {"GFT": "test"}


@functools.cache
def splits(dataset: str) -> dict[str, str]:
    """Each subject's part or split."""
    folds = json.loads(resources.files(__package__).joinpath("folds.json").read_bytes())
    return {subject: split for split, subjects in folds[dataset].items() for subject in subjects}


def split_of(dataset: str, subject: str, place: object) -> str:
    if subject not in splits(dataset):
        raise UserError(
            f"{place}: {dataset} has no subject {subject}; check that this is {dataset}, "
            "or list the frames for `audd prepare manifest`"
        )
    return splits(dataset)[subject]


def absent_subjects(dataset: str, subjects: Iterable[str]) -> list[str]:
    return sorted(set(splits(dataset)) - set(subjects))
