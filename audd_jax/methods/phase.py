"""A run is a list of phases, each with its steps, sampler, loss and schedule."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax.typing import ArrayLike
from jaxtyping import Array, Int, PRNGKeyArray

from audd_jax.methods.losses import AuLoss
from audd_jax.models.detector import Detector, Landmarks, Logits
from audd_jax.models.parameters import Params
from audd_jax.ops import Maps
from audd_jax.protocol import Frames
from data_pipelines.sampling import Indices, shuffled

Metrics = dict[str, Array]
Trained = Mapping[str, ArrayLike]  # groups of parameters, and whether a step updates each
MODEL: Trained = {"backbone": True, "head": True}  # what evaluation and prediction use
GUESSES = "guesses"  # in `State.kept`: logits for each of a phase's `targets`


def model_params(params: Params) -> Params:
    return {name: params[name] for name in MODEL}


class State(struct.PyTreeNode):
    """Parameters come in named groups, each with optimiser state of its own."""

    step: Int[Array | np.ndarray, ""]
    params: Params
    optimiser: dict[str, Any]
    kept: dict[str, Any] = struct.field(default_factory=dict)  # not trained


class Faces(struct.PyTreeNode):
    images: Maps  # augmented and normalised
    keys: Any  # one per image, the same however the batch is divided; none outside training
    landmarks: Landmarks | None = None


class Batch(struct.PyTreeNode):
    labelled: Faces
    labels: Int[Array, "batch aus"]
    unlabelled: Faces | None
    loss: AuLoss = struct.field(pytree_node=False, default=AuLoss())
    parent_logits: Logits | None = None  # for the AUs that the run inherits
    guesses: Logits | None = None  # for the unlabelled faces, if the run keeps any

    def au_loss(self, logits: Logits) -> Array:
        return self.loss(logits, self.labels, self.parent_logits)

    def both_domains(self) -> Faces:
        """Returns the labelled faces, then as many unlabelled ones."""
        return jax.tree.map(lambda *parts: jnp.concatenate(parts), self.labelled, self.unlabelled)


Loss = Callable[[Params, Batch], tuple[Array, Metrics]]
Predict = Callable[[Params, Batch], tuple[Logits, Array]]  # also returns the labels to go with


class ApplyGradients(Protocol):
    def __call__(
        self, state: State, loss: Loss, batch: Batch, trained: Trained, parts: int = 0
    ) -> tuple[State, Metrics]:
        """Makes one optimiser update, from the mean of `loss` over devices and micro-batches.

        `parts` takes the place of the config's number of micro-batches.
        """


class Validate(Protocol):
    def __call__(self, predict: Predict, params: Params, batches: int) -> float | None:
        """Returns the mean F1 on validation batches, or None if the sampler can draw none."""


class Domains(NamedTuple):
    """All the training frames, for a phase to look at between steps."""

    source: Frames
    target: Frames
    score: Callable[[Params, Frames], np.ndarray]  # returns the model's probabilities


@dataclass(frozen=True)
class Sampler:
    """Draws `size` labelled frames a step, shuffled anew on each pass."""

    size: int
    group: int = 1  # this many in a row are never split between devices or micro-batches

    def over(self, frames: Frames, seed: int) -> Indices:
        """Raises a UserError if these frames do not suffice."""
        return shuffled(len(frames), self.size, 2 * seed)


@dataclass(frozen=True, kw_only=True)
class Phase:
    """As it stands, this trains on labels alone. A method overrides what it does otherwise."""

    detector: Detector
    steps: range
    sampler: Sampler
    schedule: Callable[[int], float]  # from a step to its learning rate
    seed: int
    adapts: ClassVar[bool] = False  # whether its batches have unlabelled faces
    restarts: ClassVar[bool] = False  # whether it begins by discarding what gave good answers

    def init(self, *, key: PRNGKeyArray) -> Params:
        """Returns the groups of parameters that only training needs."""
        return {}

    def keeps(self) -> dict[str, Any]:
        """Returns its part of `State.kept`, as that is before the run's first step."""
        return {}

    def targets(self, unlabelled: Frames) -> Frames:
        """Returns those of the target's frames that its batches are drawn from."""
        return unlabelled

    def begin(self, state: State, *, key: PRNGKeyArray) -> State:
        """Returns the state for the phase's first step. Its arrays are on the host."""
        return state

    def before_step(self, state: State, step: int, domains: Domains) -> State:
        """Lets a phase that adapts look at whole datasets, though never at the target's labels."""
        return state

    def draw(self, step: int) -> Any:
        """Returns what `loss` is told of a step. Each tree structure is one compiled program.

        It depends on the seed and the step alone, so that a resumed run repeats it.
        """

    def trained(self, params: Params, drawn: Any) -> Trained:
        return MODEL

    def rate_factor(self, group: str) -> float:
        """Returns a group's learning rate as a multiple of the schedule's."""
        return 1.0

    def loss(self, params: Params, batch: Batch, drawn: Any) -> tuple[Array, Metrics]:
        """Returns a mean over images, and metrics that include `au_loss`."""
        faces = batch.labelled
        loss = batch.au_loss(self.model(params)(faces.images, faces.landmarks))
        return loss, {"au_loss": loss}

    def update(
        self, state: State, batch: Batch, drawn: Any, apply_gradients: ApplyGradients
    ) -> tuple[State, Metrics]:
        trained = self.trained(state.params, drawn)
        return apply_gradients(state, lambda p, part: self.loss(p, part, drawn), batch, trained)

    def after_step(self, state: State, done: int, validate: Validate) -> tuple[State, dict]:
        """Returns the state to go on with once `done` steps are done, and results to log."""
        return state, {}

    def model(self, params: Params) -> Detector:
        return self.detector.bind({"params": model_params(params)})


@dataclass(frozen=True, kw_only=True)
class Adaptation(Phase):
    """A phase that also reads unlabelled target faces, and trains its own parameters too."""

    adapts = True

    def draw(self, step: int) -> Any:
        """Returns DANN's ramp, which rises from 0 to nearly 1 by the middle of the phase."""
        return np.float32(math.tanh(5 * (step - self.steps.start) / len(self.steps)))

    def trained(self, params: Params, drawn: Any) -> Trained:
        return dict.fromkeys(params, True)
