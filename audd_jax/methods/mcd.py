"""Maximum Classifier Discrepancy (Saito et al., 2018), with a sigmoid per AU.

The two classifiers are the model's head plus and minus a learnt difference. The model that is
evaluated is therefore their ensemble, and neither starts untrained after the warm-up.
"""

from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array, PRNGKeyArray

from audd_jax.methods.interface import (
    MODEL,
    Batch,
    Descend,
    Method,
    Metrics,
    State,
    Weighted,
    model_params,
)
from audd_jax.methods.warm_up import Ramp
from audd_jax.models.detector import Detector, Logits
from audd_jax.models.parameters import Params, random_params
from audd_jax.models.products import Maps


@dataclass(frozen=True)
class Mcd(Method):
    detector: Detector
    ramp: Ramp
    weight: float  # of the discrepancy
    generator_steps: int

    def init(self, *, key: PRNGKeyArray) -> dict[str, Params]:
        shape = self.detector.architecture.width, len(self.detector.aus)
        return random_params({"difference": {"kernel": jax.ShapeDtypeStruct(shape, "f4")}}, key=key)

    def plan(self, step: int) -> Weighted:
        return self.ramp.plan(step, self.weight)

    def update(
        self, state: State, batch: Batch, plan: Weighted, descend: Descend
    ) -> tuple[State, Metrics]:
        """Step A fits the source; B drives the classifiers apart on the target; C reunites them."""
        state, metrics = descend(state, self.source_loss, batch, {**MODEL, "difference": True})
        apart = partial(self.classifier_loss, weight=plan.weight)
        state, _ = descend(state, apart, batch, {"head": True, "difference": True})
        together = partial(self.generator_loss, weight=plan.weight)
        for _ in range(self.generator_steps):
            state, last = descend(state, together, batch, {"backbone": True})
        return state, metrics | {"discrepancy": last["discrepancy"]}

    def source_loss(self, params: dict[str, Params], batch: Batch) -> tuple[Array, Metrics]:
        both = self._classify(params, batch.labelled.images)
        loss = (batch.au_loss(both[0]) + batch.au_loss(both[1])) / 2
        return loss, {"au_loss": loss}

    def generator_loss(
        self, params: dict[str, Params], batch: Batch, weight: ArrayLike
    ) -> tuple[Array, Metrics]:
        assert batch.unlabelled is not None
        first, second = map(jax.nn.sigmoid, self._classify(params, batch.unlabelled.images))
        discrepancy = jnp.abs(first - second).sum(axis=1).mean()  # summed over AUs, as Eq. 1 is
        return discrepancy * weight, {"discrepancy": discrepancy}

    def classifier_loss(
        self, params: dict[str, Params], batch: Batch, weight: ArrayLike
    ) -> tuple[Array, Metrics]:
        return self.source_loss(params, batch)[0] - self.generator_loss(params, batch, weight)[
            0
        ], {}

    def _classify(self, params: dict[str, Params], images: Maps) -> tuple[Logits, Logits]:
        detector = self.detector.bind({"params": model_params(params)})
        features = detector.features(images)
        mean, difference = detector.head(features), features @ params["difference"]["kernel"]
        return mean + difference, mean - difference
