"""The hidden folder in which a dataset is built, and its move into place."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from data_pipelines.atomic import atomic_path
from data_pipelines.errors import UserError
from data_pipelines.locks import exclusive, is_being_read
from data_pipelines.storage.dataset import unfinished_folder
from data_pipelines.storage.index import SUMMARY_FILE


@dataclass(frozen=True)
class Workspace:
    root: Path
    fingerprint: str

    @property
    def dataset(self) -> Path:
        return self.root / self.fingerprint / "dataset"

    def outcomes(self, shard: str) -> np.ndarray | None:
        """What became of a finished shard's frames; None if the shard is still to be written."""
        if not (self.dataset / shard).exists():
            return None
        try:
            return np.load(self._receipt(shard), allow_pickle=False)
        except (FileNotFoundError, EOFError, ValueError):
            return None

    def mark_done(self, shard: str, outcomes: np.ndarray) -> None:
        with atomic_path(self._receipt(shard)) as partial:
            np.save(partial, outcomes, allow_pickle=False)

    def publish(self, destination: Path) -> None:
        """A dataset that is being replaced stays usable until this moment."""
        refuse_if_in_use(destination)
        if destination.exists():
            destination.rename(self.root / "replaced")
        self.dataset.rename(destination)
        self.discard()

    def discard(self) -> None:
        shutil.rmtree(self.root)

    def _receipt(self, shard: str) -> Path:
        return self.root / self.fingerprint / f"{shard}.npy"


def open_workspace(data_dir: Path, name: str, fingerprint: str) -> Workspace:
    """Keep what an interrupted run did with the same input, and drop what it did with another."""
    workspace = Workspace(unfinished_folder(data_dir, name), fingerprint)
    if workspace.root.exists() and not workspace.dataset.exists():
        workspace.discard()
    workspace.dataset.mkdir(parents=True, exist_ok=True)
    return workspace


def refuse_if_in_use(dataset: Path) -> None:
    if is_being_read(dataset / SUMMARY_FILE):
        raise UserError(
            f"{dataset}: a training run is reading it; give the same command when that has "
            "ended, or choose another --name"
        )


@contextmanager
def sole_writer(data_dir: Path, name: str) -> Iterator[None]:
    data_dir.mkdir(parents=True, exist_ok=True)
    refusal = f"{data_dir / name}: another `audd prepare` is writing it; wait for that to end."
    with exclusive(data_dir / f".{name}.lock", refusal):
        yield
