"""Which tokens the trained TD-Units drop."""

from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from audd_jax.models.architecture import SITES
from audd_jax.models.drop_units import TokenDropUnit
from audd_jax.models.parameters import Params
from audd_jax.tables import METHODS
from audd_jax.workdir import checkpoints
from audd_jax.workdir.trained_model import TrainedModel

_DRAWS = 16  # masks per face


def token_unit(model: TrainedModel) -> TokenDropUnit | str:
    """Returns the unit of a run that has dropped tokens, or else says why there is none."""
    config, tokens = model.record.config, model.detector.architecture.tokens
    known = config.method in METHODS
    for phase in METHODS[config.method].phases(config, model.detector) if known else []:
        if (unit := getattr(phase, "token_unit", None)) and unit.count(tokens):
            too_early = (
                "The checkpoint is from the source-only start, before any token was dropped."
            )
            return unit if model.step > phase.steps.start else too_early
    return f"Method {config.preset or config.method} drops no tokens in this run."


def restore_discriminators(workdir: Path, model: TrainedModel) -> list[Params]:
    shapes = {"kernel": (model.detector.architecture.tokens, 2), "bias": (2,)}
    one = {name: np.zeros(shape, np.float32) for name, shape in shapes.items()}
    wanted = {"training": {"params": {f"token_{site}": one for site in range(SITES)}}}
    groups = checkpoints.load(workdir, model.step, wanted)["training"]["params"]
    return [jax.device_get(groups[name]) for name in sorted(groups)]


@jax.jit(static_argnums=0)
def drop_rates(
    unit: TokenDropUnit, params: Params, token_means: np.ndarray, *, key: PRNGKeyArray
) -> Float[Array, " tokens"]:
    """Returns percents of the masks drawn for source faces, the only ones that lose tokens."""
    # The unit takes the first half of a batch for the source.
    pooled, draws = jnp.tile(token_means, (2 * _DRAWS, 1)), _DRAWS * len(token_means)
    _, ranking = unit.bind({"params": params}).discriminate(
        pooled, jax.random.split(key, 2 * draws)
    )
    dropped = ranking[:draws, : unit.count(pooled.shape[1])]
    return 100 * jnp.bincount(dropped.ravel(), length=pooled.shape[1]) / draws
