"""What the training loop asks of a method, and what it hands one."""

from collections.abc import Callable, Mapping
from typing import Any, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax.typing import ArrayLike
from jaxtyping import Array, Int, PRNGKeyArray

from audd_jax.models.hybrid import Params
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


class Faces(struct.PyTreeNode):
    images: Maps  # augmented and normalised
    keys: PRNGKeyArray  # one per image, the same however the batch is divided


class Batch(struct.PyTreeNode):
    labelled: Faces
    labels: Int[Array, "batch aus"]
    unlabelled: Faces | None

    def both_domains(self) -> Faces:
        """The labelled faces, then as many unlabelled ones."""
        return jax.tree.map(lambda *parts: jnp.concatenate(parts), self.labelled, self.unlabelled)


class Plan(struct.PyTreeNode):
    """What one step does. Each combination of static fields is one compiled program."""

    adapting: bool = struct.field(pytree_node=False)  # whether it reads unlabelled images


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


class Method(Protocol):
    def init(self, *, key: PRNGKeyArray) -> dict[str, Params]:
        """The groups of parameters that only training needs."""

    def plan(self, step: int) -> Plan:
        """A function of the seed and the step alone, so that a resumed run repeats it."""

    def update(
        self, state: State, batch: Batch, plan: Any, descend: Descend
    ) -> tuple[State, Metrics]: ...
