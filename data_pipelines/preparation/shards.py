"""Plan a listing's shards, write one, and index them all. A shard is also the unit of resuming."""

import hashlib
import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from data_pipelines.aus import au_name
from data_pipelines.importers.listing import Listing
from data_pipelines.preparation.cropping import Crop, Reason
from data_pipelines.preparation.pictures import reading_order
from data_pipelines.storage import tfds_format, tfrecord
from data_pipelines.storage.index import FRAME_COLUMNS, LEFT_OUT_COLUMNS, PLACE_COLUMNS

FRAMES_PER_SHARD = 1000  # about 20 MB, and 20 s of one core to lose when killed
KEPT = 0
# What became of one listed frame. `reason` is KEPT or a Reason.
OUTCOME = np.dtype(
    [
        ("reason", "i1"),
        ("several_faces", "?"),
        ("digest", "u8"),
        ("place", "i8", len(PLACE_COLUMNS)),
    ]
)


class Shard(NamedTuple):
    number: int
    name: str
    split: str
    rows: np.ndarray  # of the listing


def plan_shards(listing: Listing) -> list[Shard]:
    frames = listing.frames
    ordered = sorted(range(len(frames)), key=lambda row: reading_order(frames[row].picture))
    shards: list[Shard] = []
    for split in sorted({frame.split for frame in frames}):
        rows = np.array([row for row in ordered if frames[row].split == split])
        parts = np.split(rows, range(FRAMES_PER_SHARD, len(rows), FRAMES_PER_SHARD))
        for number, part in enumerate(parts):
            name = tfds_format.shard_name(split, number, len(parts))
            shards.append(Shard(len(shards), name, split, part))
    return shards


def write_shard(
    folder: Path, shard: Shard, listing: Listing, crops: Iterable[Crop | Reason]
) -> np.ndarray:
    """Write a record for each of the shard's rows that has a crop, and give every row's OUTCOME."""
    features = tfds_format.features(listing.aus)
    au_names = [au_name(au) for au in listing.aus]
    outcomes = np.zeros(len(shard.rows), OUTCOME)
    with (folder / shard.name).open("wb") as file:
        for position, (row, crop) in enumerate(zip(shard.rows, crops, strict=True)):
            if isinstance(crop, Reason):
                outcomes["reason"][position] = crop
                continue
            frame = listing.frames[row]
            example = {
                "image": crop.jpeg,
                "landmarks": crop.landmarks,
                "subject": frame.subject,
                "sequence": frame.sequence,
                "frame": frame.frame,
                **dict(zip(au_names, listing.labels[row], strict=True)),
            }
            record = tfrecord.framed(features.serialize_example(example))
            place = (
                *(shard.number, file.tell(), len(record)),
                *(record.index(crop.jpeg), len(crop.jpeg), record.index(crop.landmarks.tobytes())),
            )
            digest = int.from_bytes(hashlib.sha256(crop.jpeg).digest()[:8])
            outcomes[position] = (KEPT, crop.several_faces, digest, place)
            file.write(record)
        # The shard is about to be marked as done, which must stay true through a power cut.
        file.flush()
        os.fsync(file.fileno())
    return outcomes


def drop_empty_splits(folder: Path, plan: list[Shard], kept: np.ndarray) -> list[Shard]:
    """Delete the shards of splits that kept no frame, since TFDS can't read such a dataset."""
    filled = {shard.split for shard in plan if kept[shard.rows].any()}
    for shard in plan:
        if shard.split not in filled:
            (folder / shard.name).unlink()
    return [shard for shard in plan if shard.split in filled]


def kept_table(listing: Listing, outcomes: np.ndarray) -> pd.DataFrame:
    kept = outcomes["reason"] == KEPT
    frames = [listing.frames[row] for row in np.flatnonzero(kept)]
    columns = {name: [getattr(frame, name) for frame in frames] for name in FRAME_COLUMNS[:-1]}
    return pd.DataFrame(columns | {"digest": outcomes["digest"][kept]})


def left_out_table(listing: Listing, outcomes: np.ndarray) -> pd.DataFrame:
    rows = [
        (*frame[:4], Reason(reason).text, str(frame.picture))
        for frame, reason in zip(listing.frames, outcomes["reason"].tolist(), strict=True)
        if reason != KEPT
    ]
    return pd.DataFrame(rows, columns=LEFT_OUT_COLUMNS).astype({"frame": np.int64})
