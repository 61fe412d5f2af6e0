"""The runs that a report is asked for, checked before any slow work starts."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from audd_jax.analysis.samples import domain_sample
from audd_jax.evaluation.evaluate import held_out_frames
from audd_jax.protocol import Frames
from audd_jax.workdir.checkpoints import saved_steps
from audd_jax.workdir.record import Record, read_record
from data_pipelines.errors import UserError
from data_pipelines.storage.dataset import open_dataset


@dataclass(frozen=True)
class Run:
    name: str
    workdir: Path
    record: Record
    test: Frames | str  # what `audd eval` would score, or why there is nothing
    split: str
    domain_samples: list[Frames]  # the source's, then the target's if there is one

    @property
    def aus(self) -> tuple[int, ...]:
        return tuple(self.record.config.aus)


def open_runs(
    workdirs: Sequence[Path], dataset_name: str | None, split: str | None, data_dir: Path | None
) -> list[Run]:
    folders = {workdir.resolve(): workdir for workdir in workdirs}
    # The least of each path that tells it from the others, so a shared page shows no more.
    root = os.path.commonpath([folder.parent for folder in folders])
    return [
        _open(printable(folder.relative_to(root).as_posix()), given, dataset_name, split, data_dir)
        for folder, given in folders.items()
    ]


def printable(text: str) -> str:
    """Control characters and undecodable bytes are not allowed in SVG, so they are spelt out."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def _open(
    name: str, workdir: Path, dataset_name: str | None, split: str | None, data_dir: Path | None
) -> Run:
    record = read_record(workdir)
    if not saved_steps(workdir):
        raise UserError(f"{workdir} has no checkpoint yet. Let training run first.")
    config = record.config
    domains = list(dict.fromkeys(filter(None, (config.source, config.target))))
    folder = data_dir or Path(config.data_dir)
    samples = [domain_sample(open_dataset(folder, domain), config) for domain in domains]
    test: Frames | str
    try:
        test, split = held_out_frames(workdir, record, dataset_name, split, data_dir)
    except UserError as error:
        if dataset_name or split:
            raise UserError(f"{workdir}: {error}") from error
        test = str(error)  # a run without test labels still has curves and domains to show
    return Run(name, workdir, record, test, split or "", samples)
