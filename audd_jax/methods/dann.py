"""DANN (Ganin et al., 2016): one domain adversary on the pooled features."""

from dataclasses import dataclass

import flax.linen as nn
from jaxtyping import Array, PRNGKeyArray

from audd_jax.methods.method import adaptation
from audd_jax.methods.phase import Adaptation, Batch, Metrics
from audd_jax.models.drop_units import domain_output, reverse_gradient
from audd_jax.models.layers import SMALL_NORMAL
from audd_jax.models.parameters import Params, initialise

_LAYERS = [nn.Dense(width, kernel_init=SMALL_NORMAL) for width in (256, 256, 2)]
ADVERSARY = nn.Sequential([_LAYERS[0], nn.relu, _LAYERS[1], nn.relu, _LAYERS[2]])


@dataclass(frozen=True, kw_only=True)
class Dann(Adaptation):
    weight: float = 1.0  # the reversal's final strength

    def init(self, *, key: PRNGKeyArray) -> Params:
        return {"adversary": initialise(ADVERSARY, (1, self.detector.architecture.width), key=key)}

    def loss(self, params: Params, batch: Batch, ramp: Array) -> tuple[Array, Metrics]:
        model, adversary = self.model(params), ADVERSARY.bind({"params": params["adversary"]})
        features = model.features(batch.both_domains().images)
        loss = batch.au_loss(model.head(features[: len(batch.labels)]))
        domain = domain_output(adversary(reverse_gradient(features, ramp * self.weight)))
        metrics = {"au_loss": loss, "domain_loss": domain.loss, "domain_accuracy": domain.accuracy}
        return loss + domain.loss, metrics


DANN = adaptation(Dann)
