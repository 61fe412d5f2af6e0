"""Losses on AU labels."""

import jax.numpy as jnp
import optax
from jaxtyping import Array, Float, Int

from audd_jax.models.hybrid import Logits
from data_pipelines.aus import UNKNOWN


def au_loss(logits: Logits, labels: Int[Array, "batch aus"]) -> Float[Array, ""]:
    """Eq. 1: summed over the AUs whose label is known, averaged over images."""
    losses = optax.sigmoid_binary_cross_entropy(logits, labels)
    return jnp.where(labels == UNKNOWN, 0, losses).sum(axis=1).mean()
