"""The CD-Unit and the TD-Unit: a domain discriminator, and the features that it marks to drop."""

import math
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array, Float, Int, PRNGKeyArray

from audd_jax.models.gradient_reversal import reverse_gradient
from audd_jax.models.parameters import parameter
from audd_jax.models.products import Maps
from audd_jax.models.transformer import Tokens

Scores = Float[Array, "batch features"]
Ranking = Int[Array, "batch features"]  # feature indices; those to drop come first


class Verdict(NamedTuple):
    loss: Float[Array, ""]
    accuracy: Float[Array, ""]
    scores: Scores


class Discriminator(nn.Module):
    """Tells source from target by pooled channels or tokens. Source images are the first half.

    With `stop_at_chance`, an image that already fools it sends no gradient back. That departs from
    the paper, whose reversed loss has no upper bound: a trunk that does not normalise its
    activations can raise that loss for ever by inflating them.
    """

    stop_at_chance: bool = False

    @nn.compact
    def __call__(self, pooled: Float[Array, "batch features"], reversal: ArrayLike) -> Verdict:
        kernel = parameter(self, "kernel", pooled.shape[-1], 2)
        bias = parameter(self, "bias", 2)

        def logits(features: Array) -> Array:
            return jnp.dot(features, kernel, precision="highest") + bias[None]

        domains = domains_of(pooled)
        right = logits(pooled).argmax(axis=1) == domains
        strength = reversal * right[:, None] if self.stop_at_chance else reversal
        loss = domain_loss(logits(reverse_gradient(pooled, strength)))
        scores = jax.lax.stop_gradient(kernel.T[domains] * pooled)  # Eq. 3
        return Verdict(loss, right.mean(), scores)


def domains_of(both: Array) -> Int[Array, " batch"]:
    return jnp.repeat(jnp.arange(2), len(both) // 2)


def domain_loss(logits: Float[Array, "batch 2"]) -> Float[Array, ""]:
    """Eq. 2. With as many source as target images, it is one mean."""
    return -jnp.mean(jnp.sum(jax.nn.log_softmax(logits) * jax.nn.one_hot(domains_of(logits), 2), 1))


def pool_channels(maps: Maps) -> Float[Array, "batch channels"]:
    return maps.mean(axis=(1, 2), dtype=jnp.float32)


def pool_tokens(tokens: Tokens) -> Float[Array, "batch tokens"]:
    return tokens.mean(axis=2)


def drop_count(features: int, ratio: float) -> int:
    return math.floor(ratio * features + 1e-9)  # 0.29 * 100 is 28.999... in binary


def rank_for_dropping(scores: Scores, *, keys: PRNGKeyArray) -> Ranking:
    """Weighted random selection (Eq. 4), with one key per image."""
    # Eq. 3 can be negative, and r ** (1 / s) would then put the least domain-specific first.
    lowest, highest = scores.min(axis=1, keepdims=True), scores.max(axis=1, keepdims=True)
    # A floor, not an added epsilon: fused arithmetic can leave the lowest just below zero.
    weights = jnp.maximum((scores - lowest) / (highest - lowest + 1e-12), 1e-6)
    draws = jax.vmap(lambda key: jax.random.uniform(key, scores.shape[1:], minval=1e-12))(keys)
    return jnp.argsort(-jnp.log(draws) / weights, axis=1)


def channel_gains(ranking: Ranking, count: int) -> Float[Array, "batch channels"]:
    """The mask of Eq. 4, with kept channels scaled to keep the expected sum."""
    channels = ranking.shape[1]
    kept = jnp.full(ranking.shape, channels / (channels - count))
    return jnp.put_along_axis(kept, ranking[:, :count], 0, axis=1, inplace=False)


def kept_tokens(tokens: Tokens, ranking: Ranking, count: int) -> Tokens:
    """The survivors, in another order, which is harmless once positions have been added."""
    return jax.vmap(lambda rows, kept: rows.at[kept].get(unique_indices=True))(
        tokens, ranking[:, count:]
    )


def with_one_dropped_token(kept: Tokens, count: int) -> Tokens:
    """Rescale the survivors and append one zero token, to stand for all `count` dropped ones."""
    survivors = kept.shape[1]
    return jnp.pad(kept * ((survivors + count) / survivors), ((0, 0), (0, 1), (0, 0)))
