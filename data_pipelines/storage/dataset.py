"""Open a prepared dataset and read its crops in any order."""

from contextlib import AbstractContextManager, suppress
from pathlib import Path

import numpy as np

from data_pipelines.errors import UserError
from data_pipelines.faces.geometry import MESH_POINTS
from data_pipelines.locks import being_read
from data_pipelines.registry import prepare_command
from data_pipelines.storage import tfrecord
from data_pipelines.storage.index import PREPARE_AGAIN, SUMMARY_FILE, read_index


class PreparedDataset:
    """Row i of `frames` and `labels` goes with `jpeg(i)` and `landmarks(i)`. Holds no open file."""

    def __init__(self, name: str, folder: Path) -> None:
        index = read_index(folder)
        self.name = name
        self.folder = folder
        self.summary = index.summary
        self.aus = tuple(index.summary.aus)
        self.alignment = index.summary.alignment
        self.frames = index.frames
        self.labels = index.labels
        self.left_out = index.left_out
        self.recordings = index.recordings
        self._places = index.places
        self._shards = [folder.absolute() / shard for shard in index.summary.shards]
        for shard, size in enumerate(index.summary.shards.values()):
            self._require_whole(shard, size)

    def jpeg(self, row: int) -> bytes:
        """The 256x256 crop."""
        shard, offset, length, start, jpeg_length, _ = self._places[row].tolist()
        return self._record(row, shard, offset, length)[start : start + jpeg_length]

    def landmarks(self, row: int) -> np.ndarray:
        """The mesh in the crop's pixels, float32 [468, 2]; NaN for a crop stored as given."""
        shard, offset, length, _, _, start = self._places[row].tolist()
        record = self._record(row, shard, offset, length)
        return np.frombuffer(record, "<f4", MESH_POINTS * 2, start).reshape(-1, 2).copy()

    def in_use(self) -> AbstractContextManager[None]:
        """Keeps `audd prepare --overwrite` from replacing the dataset meanwhile."""
        return being_read(self.folder / SUMMARY_FILE)

    def _require_whole(self, shard: int, size: int) -> None:
        path = self._shards[shard]
        if not path.is_file():
            raise UserError(f"{path}: missing; {PREPARE_AGAIN}")
        if (found := path.stat().st_size) == size:
            return
        shards, offsets, lengths = self._places[:, :3].T
        lost = np.flatnonzero((shards == shard) & (offsets + lengths > found))
        if not len(lost):
            raise UserError(f"{path}: has bytes after its last record; {PREPARE_AGAIN}")
        row = lost[offsets[lost].argmin()]
        raise UserError(
            f"{path}: cut off in the record of row {row}, at byte {offsets[row]}; {PREPARE_AGAIN}"
        )

    def _record(self, row: int, shard: int, offset: int, length: int) -> bytes:
        record = b""
        with suppress(FileNotFoundError), self._shards[shard].open("rb", buffering=0) as file:
            file.seek(offset)
            record = file.read(length)
        if len(record) < length or not tfrecord.is_intact(record):
            if read_index(self._shards[shard].parent).summary != self.summary:
                raise UserError(
                    f"{self.folder}: was prepared anew while it was being read; start again"
                )
            self._require_whole(shard, self.summary.shards[self._shards[shard].name])
            raise UserError(
                f"{self._shards[shard]}: the record of row {row}, at byte {offset}, is damaged; "
                f"{PREPARE_AGAIN}"
            )
        return record


def unfinished_folder(data_dir: Path, name: str) -> Path:
    """Where a dataset is built. It moves to its own name only once it is whole."""
    return data_dir / f".{name}.preparing"


def is_prepared(folder: Path) -> bool:
    return (folder / SUMMARY_FILE).is_file()


def open_dataset(data_dir: Path, name: str) -> PreparedDataset:
    if Path(name).name != name:  # a subject is a dataset's name plus an ID, so it has one spelling
        raise UserError(f"{name} is a path: give a dataset's name, and its folder as the data dir")
    if is_prepared(data_dir / name):
        return PreparedDataset(name, data_dir / name)
    command = prepare_command(name, data_dir)
    if unfinished_folder(data_dir, name).is_dir():
        raise UserError(
            f"{data_dir / name}: its preparation has not finished; resume with {command}"
        )
    others = [path.parent.name for path in sorted(data_dir.glob(f"*/{SUMMARY_FILE}"))]
    found = f" (found {', '.join(others)})" if others else ""
    raise UserError(f"no prepared dataset '{name}' in {data_dir}{found}; run {command}")
