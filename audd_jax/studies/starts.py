"""The source-only steps that several runs begin with, trained once for all of them."""

import hashlib
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import filelock
import jax
from ml_collections import ConfigDict

from audd_jax.methods.method import source_only_steps
from audd_jax.settings.loading import relevant, with_values
from audd_jax.tables import METHODS
from audd_jax.training.run import PlannedRun, train_as_planned
from audd_jax.workdir.collapse import Collapsed

_SOURCE_ONLY = {"method": "source", "target": "", "estimate_thresholds": False}


def start_name(config: ConfigDict) -> str | None:
    """Returns a name that runs share if their first steps may be the same."""
    # A checkpoint that labels choose may lie in the start, and hosts can't wait on one's lock.
    alone = config.select_by != "last" or jax.process_count() > 1
    if alone or not METHODS[config.method].starts_on_source:
        return None
    return _digest(relevant(with_values(config, _SOURCE_ONLY)), config.source_only_share)


def train_from_start(planned: PlannedRun, workdir: Path, starts: Path) -> None:
    """Gives the same weights as training the run from its first step."""
    record, protocol, _ = planned
    config, data = with_values(record.config, _SOURCE_ONLY), {"labelled": record.data["labelled"]}
    steps = source_only_steps(config)
    watched, code = protocol.validation.summary(protocol.aus), record.code[-1]["digest"]
    folder = starts / _digest(relevant(config), steps, data, watched, code)
    start = planned._replace(
        record=replace(record, config=config, data=data, chosen={"method": "source"}),
        protocol=replace(protocol, unlabelled=None),
    )

    @contextmanager
    def trained_start() -> Iterator[Path | None]:
        with _lock(starts):
            try:
                train_as_planned(start, folder, until=steps)
            except Collapsed:  # the run must then keep a healthy checkpoint of its own
                yield None
            else:
                yield folder

    train_as_planned(planned, workdir, fork=trained_start if steps else None)


def discard(starts: Path) -> None:
    with _lock(starts):
        shutil.rmtree(starts, ignore_errors=True)


def _lock(starts: Path) -> filelock.AcquireReturnProxy:
    lock = filelock.FileLock(starts.with_name(f".{starts.name}.lock"))
    try:
        return lock.acquire(timeout=5)
    except filelock.Timeout:
        print(f"Waiting for the job that holds {lock.lock_file} ...", file=sys.stderr)
        return lock.acquire()


def _digest(*values: object) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()[:16]
