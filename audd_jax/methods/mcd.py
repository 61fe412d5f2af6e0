"""Maximum Classifier Discrepancy (Saito et al., 2018), with a sigmoid per AU.

The two classifiers are the model's head plus and minus a learnt difference. The model that is
evaluated is therefore their ensemble, and neither starts untrained after the warm-up.
"""

from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from audd_jax.methods.method import adaptation
from audd_jax.methods.phase import MODEL, Adaptation, ApplyGradients, Batch, Metrics, State
from audd_jax.models.detector import Logits
from audd_jax.models.layers import SMALL_NORMAL
from audd_jax.models.parameters import Params
from audd_jax.ops import Maps


@dataclass(frozen=True, kw_only=True)
class Mcd(Adaptation):
    weight: float = 0.1  # of the discrepancy
    generator_steps: int = 1

    def init(self, *, key: PRNGKeyArray) -> Params:
        shape = self.detector.architecture.width, len(self.detector.aus)
        return {"difference": {"kernel": SMALL_NORMAL(key, shape)}}

    def update(
        self, state: State, batch: Batch, ramp: Array, apply_gradients: ApplyGradients
    ) -> tuple[State, Metrics]:
        """Step A fits the source; B drives the classifiers apart on the target; C reunites them."""
        together = partial(self.generator_loss, weight=ramp * self.weight)

        def apart(params: Params, batch: Batch) -> tuple[Array, Metrics]:
            return self.source_loss(params, batch)[0] - together(params, batch)[0], {}

        everything = {**MODEL, "difference": True}
        state, metrics = apply_gradients(state, self.source_loss, batch, everything)
        state, _ = apply_gradients(state, apart, batch, {"head": True, "difference": True})
        for _ in range(self.generator_steps):
            state, last = apply_gradients(state, together, batch, {"backbone": True})
        return state, metrics | {"discrepancy": last["discrepancy"]}

    def source_loss(self, params: Params, batch: Batch) -> tuple[Array, Metrics]:
        first, second = map(batch.au_loss, self._classify(params, batch.labelled.images))
        loss = (first + second) / 2
        return loss, {"au_loss": loss}

    def generator_loss(self, params: Params, batch: Batch, weight: Array) -> tuple[Array, Metrics]:
        assert batch.unlabelled is not None
        first, second = map(jax.nn.sigmoid, self._classify(params, batch.unlabelled.images))
        discrepancy = jnp.abs(first - second).sum(axis=1).mean()  # summed over AUs, as Eq. 1 is
        return discrepancy * weight, {"discrepancy": discrepancy}

    def _classify(self, params: Params, images: Maps) -> tuple[Logits, Logits]:
        model = self.model(params)
        features = model.features(images)
        mean, difference = model.head(features), features @ params["difference"]["kernel"]
        return mean + difference, mean - difference


MCD = adaptation(Mcd)
