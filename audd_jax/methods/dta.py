"""Drop to Adapt (Lee et al., 2019), with a sigmoid per AU and without its optional VAT term.

Predictions on the target should survive the dropout mask that disturbs them most: once on the
trunk's channels, and once on the elements of the pooled features.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
import optax
from jax.typing import ArrayLike
from jaxtyping import Array, Float, PRNGKeyArray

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
from audd_jax.models.parameters import Params

Mask = Float[Array, "batch units"]
ENTROPY_WEIGHT = 0.01  # relative to the consistency terms


@dataclass(frozen=True)
class Dta(Method):
    detector: Detector
    ramp: Ramp
    weight: float
    drop_rate: float  # of the random mask
    budget: float  # the share of its entries that the adversary may flip

    def plan(self, step: int) -> Weighted:
        return self.ramp.plan(step, self.weight)

    def update(
        self, state: State, batch: Batch, plan: Weighted, descend: Descend
    ) -> tuple[State, Metrics]:
        return descend(state, partial(self.loss, weight=plan.weight), batch, MODEL)

    def loss(
        self, params: dict[str, Params], batch: Batch, weight: ArrayLike
    ) -> tuple[Array, Metrics]:
        assert batch.unlabelled is not None
        detector = self.detector.bind({"params": model_params(params)})
        maps = detector.backbone.trunk(batch.both_domains().images)
        source_features, features = jnp.split(detector.backbone.transformer(maps).mean(axis=1), 2)
        target_maps = maps[len(batch.labels) :]
        logits = detector.head(features)

        def without_channels(mask: Mask) -> Logits:
            masked = target_maps * mask[:, None, None] / (1 - self.drop_rate)
            return detector.head(detector.backbone.transformer(masked).mean(axis=1))

        def without_elements(mask: Mask) -> Logits:
            return detector.head(features * mask / (1 - self.drop_rate))

        keys = jax.vmap(jax.random.split, out_axes=1)(batch.unlabelled.keys)
        metrics = {
            "au_loss": batch.au_loss(detector.head(source_features)),
            "channel_consistency": self._consistency(without_channels, maps.shape[-1], keys[0]),
            "element_consistency": self._consistency(without_elements, features.shape[-1], keys[1]),
            "entropy": _cross_entropy(logits, logits),
        }
        unlabelled = metrics["channel_consistency"] + metrics["element_consistency"]
        unlabelled += ENTROPY_WEIGHT * metrics["entropy"]
        return metrics["au_loss"] + weight * unlabelled, metrics

    def _consistency(
        self, predict: Callable[[Mask], Logits], units: int, keys: PRNGKeyArray
    ) -> Array:
        draw = partial(jax.random.bernoulli, p=1 - self.drop_rate, shape=(units,))
        random_mask = jax.vmap(draw)(keys).astype(jnp.float32)
        reference = jax.lax.stop_gradient(predict(random_mask))
        flips = math.ceil(self.budget * units)
        return divergence(
            reference, predict(adversarial_mask(predict, reference, random_mask, flips))
        )


def adversarial_mask(
    predict: Callable[[Mask], Logits], reference: Logits, mask: Mask, flips: int
) -> Mask:
    """`mask` with up to `flips` entries per image flipped, to move predictions from `reference`."""
    # Cut off from the parameters beforehand: cuDNN's attention has no second derivative.
    search, live = jax.closure_convert(lambda other: divergence(reference, predict(other)), mask)
    # The divergence is flat at `mask` itself, so its slope is taken with nothing dropped.
    slope = jax.grad(search)(jnp.ones_like(mask), *jax.lax.stop_gradient(live))
    gain = slope * (1 - 2 * mask)
    rank = jnp.argsort(jnp.argsort(-gain, axis=1), axis=1)
    return jnp.where((rank < flips) & (gain > 0), 1 - mask, mask)


def divergence(reference: Logits, logits: Logits) -> Array:
    """Kullback-Leibler, summed over AUs."""
    return _cross_entropy(reference, logits) - _cross_entropy(reference, reference)


def _cross_entropy(reference: Logits, logits: Logits) -> Array:
    return optax.sigmoid_binary_cross_entropy(logits, jax.nn.sigmoid(reference)).sum(axis=1).mean()
