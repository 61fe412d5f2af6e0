"""The index beside the shards: what each frame is, and where its record lies.

It gives labels without reading a record and records without parsing one, so training needs
neither TensorFlow nor TFDS.
"""

import dataclasses
import json
import unicodedata
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from data_pipelines.errors import UserError

FORMAT_VERSION = 1
SUMMARY_FILE = "audd.json"
ARRAYS_FILE = "index.npz"
PREPARE_AGAIN = "copy the dataset again, or repeat its `audd prepare` command with --overwrite"

FRAME_COLUMNS = ("subject", "sequence", "split", "frame", "digest")
LEFT_OUT_COLUMNS = ("subject", "sequence", "frame", "split", "reason", "path")
_NUMBERS = ("frame", "digest")  # the other columns are text
# `offset` is in the shard; the two starts are in the record.
PLACE_COLUMNS = ("shard", "offset", "length", "jpeg_start", "jpeg_length", "landmarks_start")


@dataclass(frozen=True)
class Summary:
    aus: list[int]
    alignment: str
    shards: dict[str, int]  # each file's size in bytes, in the order that `shard` counts them
    fingerprint: str  # of the input, to recognise the same command given again
    frames_with_several_faces: int
    notes: list[str]
    published_rates: dict[str, float]  # percent, keyed AU01...
    published_split: str | None  # the split that those rates describe, or None for all


@dataclass(frozen=True)
class Index:
    summary: Summary
    frames: pd.DataFrame
    labels: np.ndarray
    places: np.ndarray  # int64 [frames, PLACE_COLUMNS]
    left_out: pd.DataFrame
    recordings: np.ndarray  # uint64 [frames]: the digest of each frame's video, or 0


def person(subject: str) -> str:
    """Returns what all spellings of a subject's ID share, whatever their case and Unicode form."""
    return unicodedata.normalize("NFKC", unicodedata.normalize("NFKD", subject).casefold())


def write_index(folder: Path, index: Index) -> None:
    tables = _to_arrays("frames", index.frames) | _to_arrays("left_out", index.left_out)
    tables |= {"labels": index.labels, "places": index.places, "recordings": index.recordings}
    np.savez_compressed(folder / ARRAYS_FILE, allow_pickle=False, **tables)
    summary = {"format_version": FORMAT_VERSION} | dataclasses.asdict(index.summary)
    (folder / SUMMARY_FILE).write_text(json.dumps(summary, indent=2) + "\n", encoding="utf-8")


def read_index(folder: Path) -> Index:
    try:
        fields = json.loads((folder / SUMMARY_FILE).read_text(encoding="utf-8"))
        if (version := fields.pop("format_version")) > FORMAT_VERSION:
            raise UserError(
                f"{folder}: has dataset format {version} and this audd reads up to "
                f"{FORMAT_VERSION}; upgrade audd-jax"
            )
        with (folder / ARRAYS_FILE).open("rb") as file, np.load(file, allow_pickle=False) as arrays:
            labels = arrays["labels"]
            return Index(
                Summary(**fields),
                _from_arrays("frames", FRAME_COLUMNS, arrays),
                labels,
                arrays["places"],
                _from_arrays("left_out", LEFT_OUT_COLUMNS, arrays),
                arrays.get("recordings", np.zeros(len(labels), np.uint64)),  # 0.1.0 kept none
            )
    except PermissionError:
        raise
    except (
        AttributeError,
        OSError,
        RuntimeError,
        EOFError,
        KeyError,
        TypeError,
        ValueError,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        raise UserError(
            f"{folder}: {SUMMARY_FILE} or {ARRAYS_FILE} is missing or damaged; {PREPARE_AGAIN}"
        ) from error


def _to_arrays(name: str, table: pd.DataFrame) -> dict[str, np.ndarray]:
    """Text is stored as codes into a JSON list, since NumPy pads each string to the longest."""
    arrays = {}
    for column, values in table.items():
        if pd.api.types.is_numeric_dtype(values):
            arrays[f"{name}.{column}"] = values.to_numpy()
        else:
            codes, texts = pd.factorize(values)
            arrays[f"{name}.{column}"] = codes
            arrays[f"{name}.{column}.texts"] = np.array(json.dumps(list(texts)).encode())
    return arrays


def _from_arrays(name: str, columns: tuple[str, ...], arrays: np.lib.npyio.NpzFile) -> pd.DataFrame:
    table = {}
    for column in columns:
        table[column] = arrays[f"{name}.{column}"]
        texts = f"{name}.{column}.texts"
        # By the column's name too, or damage to an array's name would leave codes for names.
        if texts in arrays or (column not in _NUMBERS and len(table[column])):
            table[column] = pd.Index(json.loads(arrays[texts].item()), dtype=str).take(
                table[column]
            )
    return pd.DataFrame(table)
