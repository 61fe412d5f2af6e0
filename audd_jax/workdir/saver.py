"""Writing checkpoints in the background, and pruning old ones."""

import logging
import sys
import tempfile
from collections.abc import Iterator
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


class Saver:
    """The newest two are kept, and the best-scoring one if saves carry a score.

    An old checkpoint is removed only once its successor is whole.
    """

    def __init__(self, workdir: Path, resumed_at: int) -> None:
        _set_aside_after(workdir, resumed_at)
        # Orbax would log a failed save as pages of tracebacks, besides raising it.
        logging.getLogger("absl").setLevel(logging.CRITICAL)
        policies = ocp.training.preservation_policies
        best = policies.BestN(
            get_metric_fn=lambda metrics: metrics[SCORE],
            n=1,
            keep_checkpoints_without_metrics=False,
        )
        self._folder = workdir / FOLDER
        self._saving: Any = None
        self._checkpointer = ocp.training.Checkpointer(
            self._folder.resolve(),
            preservation_policy=policies.AnyPreservationPolicy([policies.LatestN(KEPT), best]),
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
    ) -> None:
        self.wait()
        with self._explaining():
            self._saving = self._checkpointer.save_checkpointables_async(
                step,
                items,
                force=True,
                metrics=None if score is None else {SCORE: score},
                custom_metadata={CHECKSUMS: checksums(items), THRESHOLDS: list(thresholds)},
            )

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
    hosts.wait_for_all("after setting aside")
