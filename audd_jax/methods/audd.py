"""AUDD (Algorithm 1), its ablations (Table VI), and two exact savings."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax.typing import ArrayLike
from jaxtyping import Array, PRNGKeyArray

from audd_jax.methods.method import adaptation
from audd_jax.methods.phase import MODEL, Adaptation, Batch, Metrics, Trained
from audd_jax.models.architecture import SITES
from audd_jax.models.detector import Logits
from audd_jax.models.drop_units import (
    ChannelDropUnit,
    Ranking,
    TokenDropUnit,
    remove_tokens,
)
from audd_jax.models.hybrid import Hooks
from audd_jax.models.parameters import Params, parameter_shapes
from audd_jax.models.transformer import Tokens
from audd_jax.ops import Heads, Maps, Numerics


class Sites(struct.PyTreeNode):
    """The token site changes shapes, so it is static. As data, the other saves six programs."""

    channel: ArrayLike
    token: int | None = struct.field(pytree_node=False)


@dataclass(frozen=True, kw_only=True)
class Audd(Adaptation):
    reversal: float = 0.25  # lambda
    drop_ratio: float = 0.33  # gamma; at 0 only the adversaries remain
    channel_weight: float = 1.0  # alpha
    token_weight: float = 1.0  # beta
    stop_at_chance: bool = True
    whole_tokens: bool = False
    discriminator_rate: float = 1.0  # times the model's
    units: tuple[str, ...] = ("channel", "token")

    def draw(self, step: int) -> Sites:
        """Returns one random site of each kind (line 4)."""
        channel, token = np.random.default_rng([self.seed, step]).integers(SITES, size=2)
        return Sites(np.int32(channel), int(token) if self.token_unit else None)

    def loss(self, params: Params, batch: Batch, sites: Sites) -> tuple[Array, Metrics]:
        """Algorithm 1."""
        logits, metrics = self.through_units(params, batch, sites, len(batch.labels))
        return self.total(batch.au_loss(logits), metrics)  # Eq. 1

    def total(self, au_loss: Array, metrics: Metrics) -> tuple[Array, Metrics]:
        """Eq. 5."""
        total = au_loss + self.channel_weight * metrics.get("channel_domain_loss", 0)
        total += self.token_weight * metrics.get("token_domain_loss", 0)
        return total, metrics | {"au_loss": au_loss}

    def through_units(
        self, params: Params, batch: Batch, sites: Sites, wanted: int
    ) -> tuple[Logits, Metrics]:
        """Each unit adds its domain loss (line 6) and drops features (lines 7 to 9).

        Returns the logits of the first `wanted` images, of which the source's come first.
        """
        discriminates = self.channel_weight or self.token_weight
        both = (
            batch.both_domains() if discriminates or wanted > len(batch.labels) else batch.labelled
        )
        keys = unit_keys(both.keys)
        metrics: Metrics = {}

        def after_stage(site: int, maps: Maps) -> Maps:
            if self.channel_unit:
                unit = self.channel_unit.bind({"params": params[f"channel_{site}"]})
                maps, domain = unit(maps, keys["channel"], active=site == sites.channel)
                _log(
                    metrics,
                    channel_domain_loss=domain.loss,
                    channel_domain_accuracy=domain.accuracy,
                )
            is_last_unit = sites.token is None and site == SITES - 1
            return skip_target(maps, wanted) if is_last_unit else maps

        def after_block(site: int, tokens: Tokens) -> Tokens:
            if not self.token_unit or site != sites.token:
                return tokens
            _log(metrics, token_mean_size=jnp.abs(tokens.cells.mean(axis=2)).mean())
            unit = self.token_unit.bind({"params": params[f"token_{site}"]})
            # After the last block LayerNorm would undo the rescaling, so only survivors go on.
            drop = remove_tokens if site == SITES - 1 else merge_dropped_tokens
            tokens, domain = unit(tokens, keys["token"], drop)
            _log(metrics, token_domain_loss=domain.loss, token_domain_accuracy=domain.accuracy)
            return skip_target(tokens, wanted)

        logits = self.model(params)(both.images, hooks=Hooks(after_stage, after_block))
        # Discriminators that never learn have no figures worth a chart.
        return logits[:wanted], metrics if discriminates else {}

    @property
    def channel_unit(self) -> ChannelDropUnit | None:
        unit = ChannelDropUnit(self.reversal, self.drop_ratio, self.stop_at_chance, parent=None)
        return unit if "channel" in self.units else None

    @property
    def token_unit(self) -> TokenDropUnit | None:
        settings = self.reversal, self.drop_ratio, self.stop_at_chance, self.whole_tokens
        return TokenDropUnit(*settings, parent=None) if "token" in self.units else None

    def trained(self, params: Params, sites: Sites) -> Trained:
        """Returns the model and the two drawn discriminators. The others rest."""
        stages = range(len(self.detector.architecture.stage_depths) * ("channel" in self.units))
        channels = {f"channel_{site}": site == sites.channel for site in stages}
        return {**MODEL, **channels} | (
            {} if sites.token is None else {f"token_{sites.token}": True}
        )

    def rate_factor(self, group: str) -> float:
        return 1.0 if group in MODEL else self.discriminator_rate

    def init(self, *, key: PRNGKeyArray) -> Params:
        sizes = self.detector.architecture
        token: tuple[int, ...] = (
            (sizes.tokens, sizes.width) if self.whole_tokens else (sizes.tokens,)
        )
        inputs = {f"token_{site}": token for site in range(SITES)}

        def note_width(site: int, maps: Maps) -> Maps:
            inputs[f"channel_{site}"] = maps.shape[-1:]
            return maps

        images = jnp.ones(self.detector.input_shapes()[0])
        jax.eval_shape(
            lambda params: self.model(params)(images, hooks=Hooks(note_width)),
            parameter_shapes(self.detector),
        )
        zeros = partial(np.zeros, dtype=np.float32)
        return {name: {"kernel": zeros((*inputs[name], 2)), "bias": zeros(2)} for name in inputs}


def unit_keys(keys: PRNGKeyArray) -> dict[str, PRNGKeyArray]:
    pairs = jax.vmap(jax.random.split)(keys)
    return {"channel": pairs[:, 0], "token": pairs[:, 1]}


def _log(metrics: Metrics, **values: Array) -> None:
    metrics |= {name: metrics.get(name, 0) + value for name, value in values.items()}


def skip_target(features: Any, wanted: int) -> Any:
    """The first fast path: after the last unit, AUDD never reads the target's images."""
    return jax.tree.map(lambda array: array[:wanted], features)


def merge_dropped_tokens(tokens: Tokens, ranking: Ranking, count: int) -> Tokens:
    """The second fast path, for `zero_tokens`: zeroed tokens stay identical, so one is computed."""
    kept = remove_tokens(tokens, ranking, count).cells
    cells = jnp.pad(kept * (ranking.shape[1] / kept.shape[1]), ((0, 0), (0, 1), (0, 0)))
    return MergedTokens(tokens.with_cells(cells).values, tokens.class_tokens, count)


class MergedTokens(Tokens):
    """The last token stands for `copies` identical ones, in attention and in the mean."""

    copies: int = struct.field(pytree_node=False, default=1)

    def attend(self, query: Heads, key: Heads, value: Heads, numerics: Numerics) -> Heads:
        return super().attend(query, self._unmerged(key), self._unmerged(value), numerics)

    def mean(self) -> Array:
        return self._unmerged(self.values).mean(axis=1)

    def _unmerged(self, x: Array) -> Array:
        return jnp.hstack([x, jnp.repeat(x[:, -1:], self.copies - 1, axis=1)])


_BOTH = {"units": Audd.units}
AUDD = adaptation(Audd, _BOTH, shares=["drop_ratio"])
ADVERSARIAL = adaptation(Audd, _BOTH | {"drop_ratio": 0.0})
CD_UNIT = adaptation(
    Audd, {"units": ("channel",), "token_weight": 0.0}, shares=["drop_ratio"], needs_stages=True
)
TD_UNIT = adaptation(Audd, {"units": ("token",), "channel_weight": 0.0}, shares=["drop_ratio"])
# Discriminators that never leave zero score all features alike, which is plain dropout.
_NO_ADVERSARY = {"reversal": 0.0, "channel_weight": 0.0, "token_weight": 0.0}
RANDOM_MASKS = adaptation(Audd, _BOTH | _NO_ADVERSARY, shares=["drop_ratio"])
