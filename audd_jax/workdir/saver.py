"""Writing checkpoints in the background, and pruning old ones."""

import json
import logging
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

from orbax.checkpoint import v1 as ocp

from audd_jax import hosts
from audd_jax.workdir.checkpoints import (
    CHECKSUMS,
    FOLDER,
    SCORE,
    THRESHOLDS,
    Items,
    checksums,
    saved_steps,
)
from data_pipelines.errors import UserError, first_line

KEPT = 2
_VALIDATED = "validated"  # in a checkpoint's metrics; false if it was saved on the way out


class _Preservation:
    def should_preserve(self, checkpoints: Sequence[Any], *, context: Any) -> list[bool]:
        scored = [each for each in checkpoints if SCORE in (each.metrics or {})]
        best = sorted(scored, key=lambda each: each.metrics[SCORE])[-1:]
        kept = [*checkpoints[-KEPT:], *_validated(checkpoints)[-1:], *best]
        return [any(each is one for one in kept) for each in checkpoints]


def _validated(checkpoints: Sequence[Any]) -> list[Any]:
    return [each for each in checkpoints if (each.metrics or {}).get(_VALIDATED, True)]


class Saver:
    """The newest two are kept, the newest validated one, and any best-scoring one.

    An old checkpoint is removed only once its successor is whole.
    """

    def __init__(self, workdir: Path, resumed_at: int) -> None:
        _set_aside_after(workdir, resumed_at)
        # Orbax would log a failed save as pages of tracebacks, besides raising it.
        logging.getLogger("absl").setLevel(logging.CRITICAL)
        self._workdir, self._folder = workdir, workdir / FOLDER
        self._saving: Any = None
        self._checkpointer = ocp.training.Checkpointer(
            self._folder.resolve(),
            preservation_policy=_Preservation(),
            cleanup_tmp_directories=True,
        )

    def __enter__(self) -> "Saver":
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        with suppress(UserError) if failure else nullcontext(), self._explaining():
            self._checkpointer.close()

    def save(
        self,
        step: int,
        items: Items,
        score: float | None = None,
        thresholds: tuple[float, ...] = (),
        *,
        validated: bool = True,
    ) -> None:
        self.wait()
        with self._explaining():
            self._saving = self._checkpointer.save_checkpointables_async(
                step,
                items,
                force=True,
                metrics={_VALIDATED: validated} | ({} if score is None else {SCORE: score}),
                custom_metadata={CHECKSUMS: checksums(items), THRESHOLDS: list(thresholds)},
            )

    @property
    def newest(self) -> int:
        return max(saved_steps(self._workdir), default=0)

    def go_back_to_validated(self) -> int:
        """Sets aside what was saved unjudged on the way into a collapse, and returns the step."""
        self.wait()
        step = max((each.step for each in _validated(self._checkpointer.checkpoints)), default=0)
        _set_aside_after(self._workdir, step)
        return step

    def wait(self, seconds: float | None = None) -> None:
        """Waits for a save in flight, raising its failure. With 0 seconds it only looks."""
        if self._saving is not None:
            with self._explaining(), suppress(*([] if seconds is None else [TimeoutError])):
                self._saving.result(seconds)
                self._saving = None

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # TensorStore reports a full disk as a ValueError
            cause = first_line(error)
            raise UserError(
                f"Could not save in {self._folder} ({cause}). The checkpoints before are kept: "
                "if the disk is full, make room, and the same command resumes."
            ) from error


def _set_aside_after(workdir: Path, step: int) -> None:
    """Later checkpoints are damaged, and in the way of saving their steps again."""
    hosts.wait_for_all("before setting aside")
    for later in saved_steps(workdir):
        if later > step and hosts.is_first():
            aside = Path(tempfile.mkdtemp(prefix="damaged-", dir=workdir))
            (workdir / FOLDER / str(later)).rename(aside / str(later))
            print(f"Moved the checkpoint of step {later} to {aside}.", file=sys.stderr)
    # Orbax opens no folder in which a checkpoint's metrics are damaged, but can do without them.
    for metrics in workdir.glob(f"{FOLDER}/*/metrics/metrics") if hosts.is_first() else ():
        try:
            json.loads(metrics.read_bytes())
        except ValueError:
            metrics.unlink()
    hosts.wait_for_all("after setting aside")
