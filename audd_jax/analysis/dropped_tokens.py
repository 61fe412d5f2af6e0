"""Which tokens the trained TD-Units drop."""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray
from orbax.checkpoint import v1 as ocp

from audd_jax.methods import build_method
from audd_jax.methods.audd import Audd
from audd_jax.methods.warm_up import WarmedUp
from audd_jax.models.architecture import SITES
from audd_jax.models.drop_units import Discriminator, drop_count, rank_for_dropping
from audd_jax.models.parameters import Params
from audd_jax.workdir import checkpoints
from audd_jax.workdir.trained_model import TrainedModel

_DRAWS = 16  # masks per face


def token_dropper(model: TrainedModel) -> Audd | str:
    """The run's method if it has dropped tokens, or else why not."""
    config = model.record.config
    warmed = build_method(config, model.detector)
    method = warmed.then if isinstance(warmed, WarmedUp) else warmed
    if not (isinstance(method, Audd) and method.token_unit and tokens_dropped(method)):
        return f"Method {config.method} drops no tokens in this run."
    if not warmed.plan(model.step - 1).adapting:
        return "The checkpoint is from the source-only start, before any token was dropped."
    return method


def tokens_dropped(method: Audd) -> int:
    return drop_count(method.detector.architecture.tokens, method.drop_ratio)


def restore_discriminators(workdir: Path, step: int, method: Audd) -> list[Params]:
    names = [f"token_{site}" for site in range(SITES)]
    shapes = method.init(key=jax.random.key(0))
    wanted = {"training": {"params": {name: shapes[name] for name in names}}}
    # Only these: the optimiser's state beside them is as large as the model.
    context = ocp.Context()
    context.pytree.loading.partial_load = True
    with context:
        groups = checkpoints.load(workdir, step, wanted)["training"]["params"]
    return [jax.device_get(groups[name]) for name in names]


@jax.jit(static_argnums=2)
def drop_rates(
    discriminator: Params,
    token_means: Float[np.ndarray, "faces tokens"],
    count: int,
    *,
    key: PRNGKeyArray,
) -> Float[Array, " tokens"]:
    """In percent of the masks drawn for source faces, the only ones whose tokens are dropped."""
    pooled = jnp.tile(token_means, (_DRAWS, 1))
    # The discriminator takes the first half of a batch for the source.
    verdict = Discriminator().bind({"params": discriminator})(jnp.tile(pooled, (2, 1)), 0.0)
    scores = verdict.scores[: len(pooled)]
    dropped = rank_for_dropping(scores, keys=jax.random.split(key, len(pooled)))[:, :count]
    return 100 * jnp.bincount(dropped.ravel(), length=pooled.shape[1]) / len(pooled)
