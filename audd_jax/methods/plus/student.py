"""The phase: Noisy Student (Xie et al., 2020), in which AUDD's dropout is the noise."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import numpy as np
import optax
from jaxtyping import Array

from audd_jax.devices import replicate
from audd_jax.methods.audd import Audd, Sites
from audd_jax.methods.method import adaptation
from audd_jax.methods.phase import GUESSES, Batch, Domains, Metrics, State, model_params
from audd_jax.methods.plus.teacher import guess
from audd_jax.models.parameters import Params
from audd_jax.protocol import Frames

_MOST_FRAMES = 2**16
_TEMPERATURE = 0.5  # a student of unsharpened guesses would only learn the teacher's doubt


@dataclass(frozen=True, kw_only=True)
class Student(Audd):
    guess_weight: float = 1.0
    mesh_share: float = 0.5  # of the teacher's logits
    rounds: int = 3

    @property
    def round_steps(self) -> int:
        return math.ceil(len(self.steps) / self.rounds)

    @property
    def most_targets(self) -> int:
        """Guessing for more frames than a round draws would be wasted."""
        return min(self.round_steps * self.sampler.size, _MOST_FRAMES)

    def keeps(self) -> dict[str, Any]:
        return {GUESSES: np.zeros((self.most_targets, len(self.detector.aus)), np.float32)}

    def targets(self, unlabelled: Frames) -> Frames:
        return unlabelled.at_most(self.most_targets)

    def before_step(self, state: State, step: int, domains: Domains) -> State:
        """Each round's teacher is the model as the round finds it."""
        if (step - self.steps.start) % self.round_steps:
            return state
        score = partial(domains.score, model_params(state.params))
        frames = domains.source, self.targets(domains.target)
        logits = guess(score, *frames, self.detector.aus, self.mesh_share)
        guesses = np.resize(np.float32(logits), state.kept[GUESSES].shape)
        return state.replace(kept=state.kept | {GUESSES: replicate(guesses)})

    def loss(self, params: Params, batch: Batch, sites: Sites) -> tuple[Array, Metrics]:
        assert batch.guesses is not None
        sources = len(batch.labels)
        logits, metrics = self.through_units(params, batch, sites, 2 * sources)
        labels = jax.nn.sigmoid(batch.guesses / _TEMPERATURE)
        missed = optax.sigmoid_binary_cross_entropy(logits[sources:], labels).sum(axis=1).mean()
        total, metrics = self.total(batch.au_loss(logits[:sources]), metrics)
        return total + self.guess_weight * missed, metrics | {"guess_loss": missed}


AUDD_PLUS = adaptation(
    Student, {"units": Audd.units}, section="audd", shares=["drop_ratio", "mesh_share"]
)
