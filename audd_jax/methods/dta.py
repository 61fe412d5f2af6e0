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
from jaxtyping import Array, Float, PRNGKeyArray

from audd_jax.methods.method import adaptation
from audd_jax.methods.phase import Adaptation, Batch, Metrics
from audd_jax.models.architecture import SITES
from audd_jax.models.detector import Logits
from audd_jax.models.hybrid import Hooks
from audd_jax.models.parameters import Params
from audd_jax.ops import Maps

Mask = Float[Array, "batch units"]
ENTROPY_WEIGHT = 0.01  # relative to the consistency terms


@dataclass(frozen=True, kw_only=True)
class Dta(Adaptation):
    weight: float = 0.1
    drop_rate: float = 0.1  # of the random mask
    budget: float = 0.02  # the share of its entries that the adversary may flip

    def loss(self, params: Params, batch: Batch, ramp: Array) -> tuple[Array, Metrics]:
        assert batch.unlabelled is not None
        model, targets = self.model(params), batch.unlabelled.images
        stages: dict[int, Maps] = {}
        noting = Hooks(lambda site, maps: stages.setdefault(site, maps))
        both = model.features(batch.both_domains().images, hooks=noting)
        source_features, features = jnp.split(both, 2)
        maps, logits = stages[SITES - 1][len(batch.labels) :], model.head(features)

        def without_channels(mask: Mask) -> Logits:
            def substitute(site: int, fresh: Maps) -> Maps:
                """The stages before this go unused, so XLA never computes them again."""
                masked = maps * mask[:, None, None] / (1 - self.drop_rate)
                return masked if site == SITES - 1 else fresh

            return model(targets, hooks=Hooks(substitute))

        def without_elements(mask: Mask) -> Logits:
            return model.head(features * mask / (1 - self.drop_rate))

        keys = jax.vmap(jax.random.split, out_axes=1)(batch.unlabelled.keys)
        metrics = {
            "au_loss": batch.au_loss(model.head(source_features)),
            "channel_consistency": self._consistency(without_channels, maps.shape[-1], keys[0]),
            "element_consistency": self._consistency(without_elements, features.shape[-1], keys[1]),
            "entropy": _cross_entropy(logits, logits),
        }
        unlabelled = metrics["channel_consistency"] + metrics["element_consistency"]
        unlabelled += ENTROPY_WEIGHT * metrics["entropy"]
        return metrics["au_loss"] + ramp * self.weight * unlabelled, metrics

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
    """Returns `mask` with up to `flips` entries an image flipped, away from `reference`."""
    # Cut off from the parameters beforehand: cuDNN's attention has no second derivative.
    search, live = jax.closure_convert(lambda other: divergence(reference, predict(other)), mask)
    # The divergence is flat at `mask` itself, so its gradient is taken with nothing dropped.
    gradient = jax.grad(search)(jnp.ones_like(mask), *jax.lax.stop_gradient(live))
    gain = gradient * (1 - 2 * mask)
    rank = jnp.argsort(jnp.argsort(-gain, axis=1), axis=1)
    return jnp.where((rank < flips) & (gain > 0), 1 - mask, mask)


def divergence(reference: Logits, logits: Logits) -> Array:
    """Returns the Kullback-Leibler divergence, summed over AUs."""
    return _cross_entropy(reference, logits) - _cross_entropy(reference, reference)


def _cross_entropy(reference: Logits, logits: Logits) -> Array:
    return optax.sigmoid_binary_cross_entropy(logits, jax.nn.sigmoid(reference)).sum(axis=1).mean()


DTA = adaptation(Dta, shares=["drop_rate", "budget"], needs_stages=True)
