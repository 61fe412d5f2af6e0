"""Asynchronous Orbax checkpoints, with the model's parameters as an item of their own."""

from pathlib import Path
from typing import Any

import jax
from orbax.checkpoint import v1 as ocp

from data_pipelines.errors import UserError

FOLDER = "checkpoints"
KEPT = 2
_SCORE = "selection_f1"


class Checkpoints:
    """The newest two are kept, and the best-scoring one if saves carry a score."""

    def __init__(self, workdir: Path) -> None:
        policies = ocp.training.preservation_policies
        best = policies.BestN(
            get_metric_fn=lambda metrics: metrics[_SCORE],
            n=1,
            keep_checkpoints_without_metrics=False,
        )
        self._folder = workdir.resolve() / FOLDER
        self._checkpointer = ocp.training.Checkpointer(
            self._folder,
            preservation_policy=policies.AnyPreservationPolicy([policies.LatestN(KEPT), best]),
        )

    def __enter__(self) -> "Checkpoints":
        return self

    def __exit__(self, *exception: object) -> None:
        self._checkpointer.close()  # waits for a save in flight

    @property
    def latest(self) -> int | None:
        latest = self._checkpointer.latest
        return None if latest is None else latest.step

    @property
    def best(self) -> int | None:
        scored = [saved for saved in self._checkpointer.checkpoints if saved.metrics]
        return max((_score(saved), saved.step) for saved in scored)[1] if scored else None

    def save(self, step: int, items: dict[str, Any], score: float | None = None) -> None:
        metrics = None if score is None else {_SCORE: score}
        self._checkpointer.save_checkpointables_async(step, items, metrics=metrics, force=True)

    def load(self, step: int, shapes: dict[str, Any], sharding: jax.sharding.Sharding) -> Any:
        """The items that `shapes` names, on today's devices whichever they were saved from."""
        targets = jax.tree.map(
            lambda leaf: jax.ShapeDtypeStruct(leaf.shape, leaf.dtype, sharding=sharding), shapes
        )
        try:
            return self._checkpointer.load_checkpointables(step, targets)
        except Exception as error:  # Orbax and TensorStore raise bare exceptions on damage
            cause = str(error).partition("\n")[0][:200]
            raise UserError(
                f"{self._folder / str(step)} cannot be read ({cause}). Remove that folder to go "
                "back to the checkpoint before it."
            ) from error


def _score(saved: Any) -> float:
    return saved.metrics[_SCORE]


def has_checkpoints(workdir: Path) -> bool:
    """Without opening a checkpointer, which would create its folder."""
    return any(entry.name.isdigit() for entry in (workdir / FOLDER).glob("*"))
