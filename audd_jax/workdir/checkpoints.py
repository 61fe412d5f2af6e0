"""Reading a workdir's Orbax checkpoints, and going back to an earlier one if one is damaged."""

import errno
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import google_crc32c
import jax
import numpy as np
from orbax.checkpoint import v1 as ocp

from audd_jax import hosts
from audd_jax.devices import replicated
from data_pipelines.errors import UserError, first_line

FOLDER = "checkpoints"
CHECKSUMS, THRESHOLDS = "crc32c", "thresholds"  # in a checkpoint's custom metadata
SCORE = "selection_f1"  # in its metrics, when the target's validation labels choose
Items = dict[str, Any]


class Damaged(UserError):
    """A checkpoint cannot be read, or is not what was saved."""


def saved_steps(workdir: Path) -> list[int]:
    """Returns the newest first. A save in progress has another name until it is whole."""
    names = (entry.name for entry in (workdir / FOLDER).glob("*"))
    return sorted(map(int, filter(str.isdecimal, names)), reverse=True)


def scored_steps(workdir: Path) -> list[int]:
    """Returns those that carry a score, the best first."""
    with ocp.training.Checkpointer((workdir / FOLDER).resolve()) as checkpointer:
        saved: list[Any] = list(checkpointer.checkpoints)
    saved = [each for each in saved if SCORE in (each.metrics or {})]
    return [each.step for each in sorted(saved, key=lambda each: each.metrics[SCORE])][::-1]


def checksums(items: Items) -> dict[str, int]:
    """Orbax has none for the arrays' own bytes, so a flipped bit would load as another weight."""
    return {
        jax.tree_util.keystr(path): google_crc32c.value(np.asarray(leaf).tobytes())
        for path, leaf in jax.tree.leaves_with_path(items)
    }


def load(workdir: Path, step: int, shapes: Items) -> Items:
    """Returns the items that `shapes` names, on today's devices whichever they were saved from."""
    folder, sharding = workdir / FOLDER / str(step), replicated()
    targets = jax.tree.map(
        lambda leaf: jax.ShapeDtypeStruct(leaf.shape, leaf.dtype, sharding=sharding), shapes
    )
    context = ocp.Context()
    context.pytree.loading.partial_load = True
    try:
        with context:
            items = ocp.load_checkpointables(folder.resolve(), targets)
        saved = _custom_metadata(workdir, step).get(CHECKSUMS, {})
    except (MemoryError, jax.errors.JaxRuntimeError):
        raise
    except Exception as error:  # Orbax and TensorStore raise bare exceptions on damage
        if fault := _system_fault(error, folder):
            raise UserError(
                f"{folder} could not be read ({first_line(fault)}). That is no sign of damage, so "
                "nothing was changed: try again once the disk answers."
            ) from error
        raise Damaged(f"{folder} cannot be read ({first_line(error)})") from error
    for name, checksum in checksums(items).items():
        if saved.get(name, checksum) != checksum:
            raise Damaged(f"{folder} is damaged ({name} is not what was saved)")
    return items


def _system_fault(error: BaseException | None, folder: Path) -> BaseException | None:
    """Returns the I/O error behind a failure, if there is one other than a missing file."""
    while error is not None:
        quoted = re.search(r"os_error_code='(\d+)'", str(error))  # by TensorStore
        number = int(quoted[1]) if quoted else getattr(error, "errno", None)
        if number not in (None, errno.ENOENT, errno.ENOTDIR, errno.EISDIR):
            return error
        error = error.__cause__ or error.__context__
    try:  # Orbax takes some files that it cannot open for missing ones
        for path in filter(Path.is_file, folder.rglob("*")):
            path.open("rb").close()
    except OSError as fault:
        return fault
    return None


def saved_thresholds(workdir: Path, step: int) -> tuple[float, ...]:
    """Returns none unless the run estimated them."""
    return tuple(_custom_metadata(workdir, step).get(THRESHOLDS, ()))


def _custom_metadata(workdir: Path, step: int) -> Any:
    folder = (workdir / FOLDER / str(step)).resolve()
    return ocp.checkpointables_metadata(folder).custom_metadata or {}


def load_first_intact(workdir: Path, steps: Sequence[int], shapes: Items) -> tuple[int, Items]:
    faults: list[Damaged] = []
    for step in steps:
        try:
            items = load(workdir, step, shapes)
        except Damaged as fault:
            faults.append(fault)
            continue
        for earlier in faults:
            print(f"WARNING: {earlier}. Using the one of step {step}.", file=sys.stderr)
        hosts.require_same(step)
        return step, items
    if faults:
        raise UserError(f"{faults[0]}, and no other is intact. Restore it from a backup.")
    raise UserError(f"{workdir} has no checkpoint yet. Let training run first.")
