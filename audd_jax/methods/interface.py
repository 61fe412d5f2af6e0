"""What the training loop asks of a method, and what it hands one."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax.typing import ArrayLike
from jaxtyping import Array, Int, PRNGKeyArray

from audd_jax.methods.losses import AuLoss
from audd_jax.models.au_centres import Centres
from audd_jax.models.detector import Logits
from audd_jax.models.parameters import Params
from audd_jax.models.products import Maps

Metrics = dict[str, Array]
# The groups of parameters that evaluation and prediction use, as `Descend` takes them.
MODEL: Mapping[str, ArrayLike] = {"backbone": True, "head": True}


def model_params(params: Mapping[str, Params]) -> Params:
    return {name: params[name] for name in MODEL}


class State(struct.PyTreeNode):
    """Parameters come in named groups, each with optimiser state of its own."""

    step: Int[Array | np.ndarray, ""]
    params: dict[str, Params]
    optimiser: dict[str, Any]
    kept: dict[str, Any] = struct.field(default_factory=dict)  # the method's own, and not trained


class Faces(struct.PyTreeNode):
    images: Maps  # augmented and normalised
    keys: Any  # one per image, the same however the batch is divided; none outside training
    centres: Centres | None = None


class Batch(struct.PyTreeNode):
    labelled: Faces
    labels: Int[Array, "batch aus"]
    unlabelled: Faces | None
    loss: AuLoss = struct.field(pytree_node=False, default=AuLoss())

    def au_loss(self, logits: Logits) -> Array:
        return self.loss(logits, self.labels)

    def both_domains(self) -> Faces:
        """The labelled faces, then as many unlabelled ones."""
        return jax.tree.map(lambda *parts: jnp.concatenate(parts), self.labelled, self.unlabelled)


class Tasks(NamedTuple):
    """A labelled batch in groups, none of which is split between devices."""

    number: int
    size: int
    by_subject: bool

    @property
    def images(self) -> int:
        return self.number * self.size


class Plan(struct.PyTreeNode):
    """What one step does. Each combination of static fields is one compiled program."""

    adapting: bool = struct.field(pytree_node=False)  # whether it reads unlabelled images
    tasks: Tasks | None = struct.field(pytree_node=False, default=None, kw_only=True)


class Weighted(Plan):
    """For methods whose unlabelled term has a weight that may change from step to step."""

    weight: ArrayLike


Loss = Callable[[dict[str, Params], Batch], tuple[Array, Metrics]]


class Descend(Protocol):
    def __call__(
        self, state: State, loss: Loss, batch: Batch, groups: Mapping[str, ArrayLike]
    ) -> tuple[State, Metrics]:
        """One optimiser update on the whole batch, of the groups that are named and true.

        `loss` must be a mean over images: it sees one device's or one micro-batch's share.
        """


Predict = Callable[[dict[str, Params], Batch], tuple[Logits, Array]]  # and the labels to go with


class HeldOut(Protocol):
    def __call__(
        self, predict: Predict, params: dict[str, Params], plan: Plan, batches: int
    ) -> float | None:
        """Mean F1 over batches of validation frames, or None if there are too few for `plan`."""


class Method(ABC):
    @abstractmethod
    def plan(self, step: int) -> Plan:
        """A function of the seed and the step alone, so that a resumed run repeats it."""

    @abstractmethod
    def update(
        self, state: State, batch: Batch, plan: Any, descend: Descend
    ) -> tuple[State, Metrics]: ...

    def init(self, *, key: PRNGKeyArray) -> dict[str, Params]:
        """The groups of parameters that only training needs."""
        return {}

    def begin(self, state: State, *, key: PRNGKeyArray) -> State:
        """Changes to a new run's state, while it is still on the host."""
        return state

    def learning_rate(self, step: int, steps: int, schedule: Callable[[int, int], float]) -> float:
        return schedule(step, steps)

    def review(self, state: State, step: int, held_out: HeldOut) -> tuple[State, dict[str, float]]:
        """Called once `step` steps are done. The figures are logged."""
        return state, {}
