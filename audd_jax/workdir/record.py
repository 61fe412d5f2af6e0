"""What a run is: its resolved config, and the data that it was trained on."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from audd_jax.settings.loading import flatten
from audd_jax.settings.stored import chosen_in_format_1, stored_config
from audd_jax.workdir.folders import RUN_FILE
from data_pipelines.atomic import atomic_path, write_text
from data_pipelines.errors import UserError, first_line
from data_pipelines.locks import exclusive

FORMAT_VERSION = 2
CONFIG_FILE, SEEN_FILE, LOCK_FILE = "config.json", "seen.npy", ".lock"


@dataclass(frozen=True)
class Record:
    config: ConfigDict  # with `aus`, `steps` and `data_dir` resolved
    alignment: str
    # By role ("labelled", "unlabelled"): dataset, subjects, frames, and hashes of the content.
    data: dict[str, dict[str, Any]]
    chosen: dict[str, Any] = field(default_factory=dict)  # the method, and what the user assigned
    code: list[dict[str, Any]] = field(default_factory=list)  # each version that trained it
    # The AUs that it keeps from `init_from` and has no labels for, with their thresholds.
    inherited: dict[int, float] = field(default_factory=dict)


def is_workdir(folder: Path) -> bool:
    return (folder / RUN_FILE).is_file()


def read_record(workdir: Path) -> Record:
    if not is_workdir(workdir):
        raise UserError(f"{workdir} is not a workdir: it has no {RUN_FILE}. Check the path.")
    run = _read_json(workdir / RUN_FILE)
    if not isinstance(run, dict) or not isinstance(run.get("format_version"), int):
        raise _damaged(workdir / RUN_FILE, "no format_version")
    if run["format_version"] > FORMAT_VERSION:
        raise UserError(
            f"{workdir} has format version {run['format_version']}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade audd-jax."
        )
    if missing := {"alignment", "data"} - run.keys():
        raise _damaged(workdir / RUN_FILE, f"no {min(missing)}")
    try:
        config = stored_config(values := _read_json(workdir / CONFIG_FILE))
    except (AttributeError, KeyError, TypeError) as error:
        cause = first_line(error)
        raise UserError(
            f"{workdir / CONFIG_FILE} was edited, or is from a later release: {cause}"
        ) from error
    chosen = run.get("chosen") or chosen_in_format_1(values)
    inherited = {int(au): threshold for au, threshold in run.get("inherited", {}).items()}
    return Record(config, run["alignment"], run["data"], chosen, run.get("code", []), inherited)


def write_record(workdir: Path, record: Record, seen: np.ndarray) -> None:
    """`seen` holds a hash of each training picture, so that evaluation can refuse them."""
    run = {"format_version": FORMAT_VERSION, "alignment": record.alignment, "data": record.data}
    run |= {"chosen": record.chosen, "code": record.code, "inherited": record.inherited}
    write_text(workdir / RUN_FILE, json.dumps(run, indent=2) + "\n")
    write_text(workdir / CONFIG_FILE, json.dumps(flatten(record.config), indent=2) + "\n")
    with atomic_path(workdir / SEEN_FILE) as partial:
        np.save(partial, seen)


def read_seen(workdir: Path) -> np.ndarray:
    try:
        return np.load(workdir / SEEN_FILE, allow_pickle=False)
    except (EOFError, ValueError) as error:
        raise _damaged(workdir / SEEN_FILE, first_line(error)) from error


@contextmanager
def claimed(workdir: Path) -> Iterator[None]:
    """Hold a workdir against other runs, refusing a folder that holds something else."""
    if any(workdir.glob("[!.]*")) and not (workdir / RUN_FILE).exists():
        raise UserError(f"{workdir} holds files but no run. Choose another --workdir.")
    if "\\" in workdir.resolve().as_posix():
        raise UserError(f"{workdir}: Orbax cannot keep checkpoints under a name with a backslash.")
    workdir.mkdir(parents=True, exist_ok=True)
    refusal = f"Another run is training in {workdir}. Choose another --workdir."
    with exclusive(workdir / LOCK_FILE, refusal):
        yield


def _read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise _damaged(path, str(error)) from error


def _damaged(path: Path, cause: str) -> UserError:
    return UserError(f"{path} is damaged ({cause}). Restore it from a backup.")
