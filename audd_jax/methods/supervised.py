"""Training on labels alone: the paper's Source and Target rows, and every method's warm-up."""

from dataclasses import dataclass

from jaxtyping import Array, PRNGKeyArray

from audd_jax.methods.interface import MODEL, Batch, Descend, Metrics, Plan, State, model_params
from audd_jax.methods.losses import au_loss
from audd_jax.models.hybrid import Detector, Params


@dataclass(frozen=True)
class Supervised:
    detector: Detector

    def init(self, *, key: PRNGKeyArray) -> dict[str, Params]:
        return {}

    def plan(self, step: int) -> Plan:
        return Plan(adapting=False)

    def loss(self, params: dict[str, Params], batch: Batch) -> tuple[Array, Metrics]:
        logits = self.detector.bind({"params": model_params(params)})(batch.labelled.images)
        loss = au_loss(logits, batch.labels)
        return loss, {"au_loss": loss}

    def update(
        self, state: State, batch: Batch, plan: Plan, descend: Descend
    ) -> tuple[State, Metrics]:
        return descend(state, self.loss, batch, MODEL)
