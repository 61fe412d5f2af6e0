"""Losses on AU labels."""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, Int
from scipy.special import logit

from audd_jax.models.detector import Logits
from data_pipelines.aus import UNKNOWN

_RETENTION = 1.0
_DICE_SMOOTHING = 1.0
_LOWEST_RATE = 0.01  # or an AU seen a few times would take nearly all the weight


@dataclass(frozen=True)
class AuLoss:
    """AUDD's Eq. 1, with optional weights and a Dice term."""

    weights: tuple[float, ...] | None = None  # one an AU, with a mean of 1
    dice: float = 0.0
    present_weights: tuple[float, ...] | None = None  # of an AU where it is present
    natural_rates: bool = False  # the logits do not take on the odds that those weights imply
    inherited: tuple[bool, ...] = ()  # AUs that learn from a parent model's logits, not from labels

    def __call__(
        self, logits: Logits, labels: Int[Array, "batch aus"], parent: Logits | None = None
    ) -> Float[Array, ""]:
        """Sums over the AUs whose label is known, and averages over images."""
        drift = None if parent is None else _RETENTION * optax.huber_loss(logits, parent)
        if self.present_weights and self.natural_rates:
            logits += jnp.log(jnp.array([self.present_weights]))
        losses = optax.sigmoid_binary_cross_entropy(logits, labels)
        if self.dice:
            predicted = jax.nn.sigmoid(logits)
            overlap = 2 * labels * predicted + _DICE_SMOOTHING
            losses += self.dice * (1 - overlap / (labels**2 + predicted**2 + _DICE_SMOOTHING))
        if self.weights:
            losses *= jnp.array([self.weights])
        if self.present_weights:
            losses *= jnp.where(labels == 1, jnp.array([self.present_weights]), 1)
        losses = jnp.where(labels == UNKNOWN, 0, losses)
        if drift is not None:  # Learning without Forgetting (Li and Hoiem, 2017)
            losses = jnp.where(jnp.array([self.inherited]), drift, losses)
        return losses.sum(axis=1).mean()


def rarity_weights(labels: Int[np.ndarray, "frames aus"]) -> tuple[float, ...]:
    """Returns weights in proportion to 1 / rate. An AU that never occurs weighs least."""
    present, known = (labels == 1).sum(axis=0), (labels != UNKNOWN).sum(axis=0)
    rates = np.where(present > 0, np.maximum(present / np.maximum(known, 1), _LOWEST_RATE), 1)
    return tuple((1 / rates / np.mean(1 / rates)).tolist())


def balancing_weights(labels: Int[np.ndarray, "frames aus"], balance: float) -> tuple[float, ...]:
    """Returns the positive examples' weights, which are (negatives / positives) ** balance."""
    return tuple(np.exp(-balance * log_odds(labels)).tolist())


def log_odds(labels: Int[np.ndarray, "frames aus"]) -> Float[np.ndarray, " aus"]:
    """Returns log(positives / negatives) for each AU."""
    rates = (labels == 1).sum(axis=0) / np.maximum((labels != UNKNOWN).sum(axis=0), 1)
    return logit(np.clip(rates, _LOWEST_RATE, 1 - _LOWEST_RATE))
