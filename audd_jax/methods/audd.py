"""AUDD (Algorithm 1) and its ablations (Table VI)."""

from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jax.typing import ArrayLike
from jaxtyping import Array, PRNGKeyArray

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
from audd_jax.models import drop_units
from audd_jax.models.architecture import SITES
from audd_jax.models.detector import Detector
from audd_jax.models.drop_units import Discriminator, Verdict
from audd_jax.models.hybrid import Hybrid
from audd_jax.models.parameters import Params, random_params, shapes_of
from audd_jax.models.products import Maps
from audd_jax.models.transformer import Tokens


class Sites(Plan):
    """The token site changes shapes, so it is static. The channel site is only a value."""

    channel: ArrayLike
    token: int | None = struct.field(pytree_node=False)


@dataclass(frozen=True)
class Audd(Method):
    detector: Detector
    seed: int
    reversal: float  # lambda
    drop_ratio: float  # gamma; at 0 only the adversaries remain
    channel_weight: float  # alpha
    token_weight: float  # beta
    stop_at_chance: bool
    channel_unit: bool = True
    token_unit: bool = True

    def init(self, *, key: PRNGKeyArray) -> dict[str, Params]:
        shape = self.detector.architecture
        widths = {f"channel_{site}": width for site, width in enumerate(shape.stage_channels)}
        widths |= {f"token_{site}": shape.tokens for site in range(SITES)}
        shapes = {
            name: shapes_of(Discriminator(), np.zeros((2, width), np.float32), 0.0)
            for name, width in widths.items()
        }
        return random_params(shapes, key=key)

    def plan(self, step: int) -> Sites:
        channel, token = np.random.default_rng([self.seed, step]).integers(SITES, size=2)
        return Sites(True, np.int32(channel), int(token) if self.token_unit else None)

    def update(
        self, state: State, batch: Batch, plan: Sites, descend: Descend
    ) -> tuple[State, Metrics]:
        groups = dict(MODEL)
        if self.channel_unit:
            sites = range(len(self.detector.architecture.stage_depths))
            groups |= {f"channel_{site}": plan.channel == site for site in sites}
        if self.token_unit:
            groups[f"token_{plan.token}"] = True
        return descend(state, partial(self.loss, sites=plan), batch, groups)

    def loss(self, params: dict[str, Params], batch: Batch, sites: Sites) -> tuple[Array, Metrics]:
        """Eq. 5."""
        detector = self.detector.bind({"params": model_params(params)})
        backbone, sources = detector.backbone, len(batch.labels)
        both = batch.both_domains()
        channel_keys, token_keys = unit_keys(both.keys)

        maps, metrics = self._trunk(backbone, params, both.images, sites.channel, channel_keys)
        if sites.token is None:
            features = backbone.transformer(maps[:sources]).mean(axis=1)
        else:
            tokens = backbone.embed(maps)
            for block in backbone.blocks[: sites.token + 1]:
                tokens = block(tokens)
            pooled = drop_units.pool_tokens(tokens[:, backbone.architecture.class_tokens :])
            verdict = self._judge(params[f"token_{sites.token}"], pooled)
            metrics |= {
                "token_domain_loss": verdict.loss,
                "token_domain_accuracy": verdict.accuracy,
                "token_mean_size": jnp.abs(pooled).mean(),
            }
            # Target images have no further part in the loss.
            features = self._after_token_site(
                backbone,
                sites.token,
                tokens[:sources],
                verdict.scores[:sources],
                token_keys[:sources],
            )

        metrics["au_loss"] = batch.au_loss(detector.head(features))
        total = metrics["au_loss"]
        total += self.channel_weight * metrics.get("channel_domain_loss", 0)
        total += self.token_weight * metrics.get("token_domain_loss", 0)
        return total, metrics

    def _judge(self, params: Params, pooled: Array) -> Verdict:
        return Discriminator(self.stop_at_chance).bind({"params": params})(pooled, self.reversal)

    def _trunk(
        self,
        backbone: Hybrid,
        params: dict[str, Params],
        maps: Maps,
        drawn_site: ArrayLike,
        keys: PRNGKeyArray,
    ) -> tuple[Maps, Metrics]:
        """All three CD-Units are computed and one takes effect: that beats compiling thrice."""
        metrics: Metrics = {}
        for site, stage in enumerate(backbone.stages):
            maps = stage(maps)
            if not self.channel_unit:
                continue
            drawn = drawn_site == site
            verdict = self._judge(params[f"channel_{site}"], drop_units.pool_channels(maps))
            for name, value in (("loss", verdict.loss), ("accuracy", verdict.accuracy)):
                name = f"channel_domain_{name}"
                metrics[name] = jnp.where(drawn, value, metrics.get(name, 0))
            if count := drop_units.drop_count(maps.shape[-1], self.drop_ratio):
                ranking = drop_units.rank_for_dropping(verdict.scores, keys=keys)
                gains = jnp.where(drawn, drop_units.channel_gains(ranking, count), 1)
                maps = (maps * gains[:, None, None]).astype(maps.dtype)
        return maps, metrics

    def _after_token_site(
        self,
        backbone: Hybrid,
        site: int,
        tokens: Tokens,
        scores: drop_units.Scores,
        keys: PRNGKeyArray,
    ) -> Array:
        """Drop tokens, run the remaining blocks and pool."""
        shape, remaining = backbone.architecture, backbone.blocks[site + 1 :]
        copies = 1
        if count := drop_units.drop_count(shape.tokens, self.drop_ratio):
            spared, cells = jnp.split(tokens, [shape.class_tokens], axis=1)
            ranking = drop_units.rank_for_dropping(scores, keys=keys)
            cells = drop_units.kept_tokens(cells, ranking, count)
            # After the last block, LayerNorm would undo the rescale: average the survivors only.
            if remaining:
                cells, copies = drop_units.with_one_dropped_token(cells, count), count
            tokens = jnp.concatenate([spared, cells], axis=1)
        for block in remaining:
            tokens = block(tokens, copies)
        tokens = backbone.norm(tokens)
        return (tokens.sum(axis=1) + (copies - 1) * tokens[:, -1]) / (tokens.shape[1] + copies - 1)


def unit_keys(keys: PRNGKeyArray) -> tuple[PRNGKeyArray, PRNGKeyArray]:
    """Each image's keys for the CD-Unit and for the TD-Unit."""
    pairs = jax.vmap(jax.random.split)(keys)
    return pairs[:, 0], pairs[:, 1]
