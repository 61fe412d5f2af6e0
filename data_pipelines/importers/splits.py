"""A split for subjects that come without one."""

import hashlib
from collections.abc import Iterable

HELD_OUT_SHARE = 0.15  # of the subjects, for each of val and test


def split_subjects(subjects: Iterable[str]) -> dict[str, str]:
    """Depends on the subjects' names alone, not on their order or on a seed."""
    shuffled = sorted(set(subjects), key=lambda name: hashlib.sha256(name.encode()).digest())
    held_out = max(1, round(HELD_OUT_SHARE * len(shuffled)))
    # With one or two subjects, training comes first and testing second.
    splits = ["train"] + ["test"] * held_out + ["val"] * held_out + ["train"] * len(shuffled)
    return dict(zip(shuffled, splits, strict=False))
