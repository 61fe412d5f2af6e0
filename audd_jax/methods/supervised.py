"""Training on labels alone: the paper's Source and Target rows, and every method's warm-up."""

from dataclasses import dataclass

from jaxtyping import Array

from audd_jax.methods.interface import (
    MODEL,
    Batch,
    Descend,
    Method,
    Metrics,
    Plan,
    State,
    model_params,
)
from audd_jax.models.detector import Detector, Logits
from audd_jax.models.parameters import Params


@dataclass(frozen=True)
class Supervised(Method):
    detector: Detector

    def plan(self, step: int) -> Plan:
        return Plan(adapting=False)

    def logits(self, params: dict[str, Params], batch: Batch) -> Logits:
        faces = batch.labelled
        return self.detector.bind({"params": model_params(params)})(faces.images, faces.centres)

    def loss(self, params: dict[str, Params], batch: Batch) -> tuple[Array, Metrics]:
        loss = batch.au_loss(self.logits(params, batch))
        return loss, {"au_loss": loss}

    def update(
        self, state: State, batch: Batch, plan: Plan, descend: Descend
    ) -> tuple[State, Metrics]:
        return descend(state, self.loss, batch, MODEL)
