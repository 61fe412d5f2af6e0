"""The CD-Unit and the TD-Unit: a domain discriminator, and dropout of the features it reads."""

import math
from collections.abc import Callable
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jax.typing import ArrayLike
from jaxtyping import Array, Float, Int, PRNGKeyArray

from audd_jax.models.transformer import Tokens
from audd_jax.ops import Maps

Ranking = Int[Array, "batch features"]  # feature indices; those to drop come first


class DomainOutput(NamedTuple):
    loss: Float[Array, ""]
    accuracy: Float[Array, ""]


@jax.custom_vjp
def reverse_gradient(x: Array, strength: ArrayLike) -> Array:
    """Returns `x`, and multiplies its gradient by `-strength` (Ganin and Lempitsky, 2015)."""
    return x


reverse_gradient.defvjp(
    lambda x, strength: (x, strength),
    lambda strength, cotangent: (-strength * cotangent, None),
)


def domains_of(batch: Array) -> Int[Array, " batch"]:
    """Returns 0 for the source, which is the first half of a batch, and 1 for the target."""
    return jnp.arange(len(batch)) * 2 // len(batch)


def domain_output(logits: Float[Array, "batch 2"]) -> DomainOutput:
    domains = domains_of(logits)
    loss = optax.softmax_cross_entropy_with_integer_labels(logits, domains).mean()  # Eq. 2
    return DomainOutput(loss, jnp.mean(logits.argmax(axis=1) == domains))


def rank_for_dropping(scores: Float[Array, "batch features"], *, keys: PRNGKeyArray) -> Ranking:
    """Ranks features by weighted random selection (Eq. 4), with one key for each image."""
    # Eq. 3 can be negative, and r ** (1 / s) would then put the least domain-specific first.
    lowest, highest = scores.min(axis=1, keepdims=True), scores.max(axis=1, keepdims=True)
    # A floor, not an added epsilon: fused arithmetic can leave the lowest just below zero.
    weights = jnp.maximum((scores - lowest) / (highest - lowest + 1e-12), 1e-6)
    draws = jax.vmap(lambda key: jax.random.uniform(key, scores.shape[1:], minval=1e-12))(keys)
    return jnp.argsort(-jnp.log(draws) / weights, axis=1)


def mask(ranking: Ranking, count: int) -> Float[Array, "batch features"]:
    """Returns the mask of Eq. 4, with the kept features scaled to keep the expected sum."""
    kept = jnp.full(ranking.shape, ranking.shape[1] / (ranking.shape[1] - count))
    return jnp.put_along_axis(kept, ranking[:, :count], 0, axis=1, inplace=False)


def zero_tokens(tokens: Tokens, ranking: Ranking, count: int) -> Tokens:
    return tokens.with_cells(tokens.cells * mask(ranking, count)[..., None])


def remove_tokens(tokens: Tokens, ranking: Ranking, count: int) -> Tokens:
    """Returns the survivors in another order, which is harmless once positions are added."""
    gather = jax.vmap(lambda cells, kept: cells.at[kept].get(unique_indices=True))
    return tokens.with_cells(gather(tokens.cells, ranking[:, count:]))


class DropUnit(nn.Module):
    """What the two units share.

    With `stop_at_chance`, an image that already fools the discriminator sends no gradient back.
    That departs from the paper, whose reversed loss has no upper bound: a trunk that does not
    normalise its activations can raise that loss for ever by inflating them.
    """

    reversal: float  # lambda
    drop_ratio: float  # gamma
    stop_at_chance: bool = False

    @nn.compact
    def discriminate(
        self, pooled: Float[Array, "batch features *parts"], keys: PRNGKeyArray
    ) -> tuple[DomainOutput, Ranking]:
        # From zero, the scores are all that was learnt, and until then masks are uniform.
        kernel = self.param("kernel", nn.initializers.zeros, (*pooled.shape[1:], 2))
        bias = self.param("bias", nn.initializers.zeros, (2,))

        def evidence(x: Array) -> Float[Array, "batch features 2"]:
            return (x[..., None] * kernel[None]).reshape(*x.shape[:2], -1, 2).mean(axis=2)

        domains, seen = domains_of(pooled), jax.lax.stop_gradient(evidence(pooled))
        right = (seen.sum(axis=1) + bias[None]).argmax(axis=1) == domains
        bound = jnp.expand_dims(right, range(1, pooled.ndim)) if self.stop_at_chance else 1
        logits = evidence(reverse_gradient(pooled, self.reversal * bound)).sum(axis=1) + bias[None]
        scores = jnp.where(domains[:, None], seen[..., 1], seen[..., 0])  # Eq. 3
        return domain_output(logits), rank_for_dropping(scores, keys=keys)

    @nn.nowrap
    def count(self, features: int) -> int:
        return math.floor(self.drop_ratio * features + 1e-9)  # 0.29 * 100 is 28.999... in binary


class ChannelDropUnit(DropUnit):
    """The CD-Unit. Where it is not `active`, it changes nothing and its outputs are zero."""

    def __call__(
        self, maps: Maps, keys: PRNGKeyArray, active: ArrayLike = True
    ) -> tuple[Maps, DomainOutput]:
        output, ranking = self.discriminate(maps.mean(axis=(1, 2), dtype=jnp.float32), keys)
        if count := self.count(maps.shape[-1]):
            gains = jnp.where(active, mask(ranking, count), 1)
            maps = (maps * gains[:, None, None]).astype(maps.dtype)
        return maps, jax.tree.map(lambda value: jnp.where(active, value, 0), output)


class TokenDropUnit(DropUnit):
    """The TD-Unit. It never drops a class token.

    The paper's discriminator reads each token's mean, which is the one thing that every LayerNorm
    discards, so the network neither puts anything there nor minds erasing it. With `whole_tokens`
    it reads what the next layer does: all of the normalised token.
    """

    whole_tokens: bool = False

    def __call__(
        self,
        tokens: Tokens,
        keys: PRNGKeyArray,
        drop: Callable[[Tokens, Ranking, int], Tokens] = zero_tokens,
    ) -> tuple[Tokens, DomainOutput]:
        output, ranking = self.discriminate(self.pool(tokens.cells), keys)
        count = self.count(ranking.shape[1])
        return drop(tokens, ranking, count) if count else tokens, output

    @nn.nowrap
    def pool(self, cells: Float[Array, "batch tokens features"]) -> Array:
        if self.whole_tokens:
            return jax.nn.standardize(cells, algorithm="stable")  # type: ignore[call-arg]
        return cells.mean(axis=2)
