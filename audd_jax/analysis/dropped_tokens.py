"""Which tokens the trained TD-Units drop."""

from pathlib import Path

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from audd_jax.models.architecture import SITES
from audd_jax.models.detector import Detector
from audd_jax.models.drop_units import TokenDropUnit, mask
from audd_jax.models.hybrid import Hooks
from audd_jax.models.parameters import Params
from audd_jax.models.preprocessing import Crops, central_view
from audd_jax.models.transformer import Tokens
from audd_jax.tables import METHODS
from audd_jax.workdir import checkpoints
from audd_jax.workdir.trained_model import TrainedModel

_DRAWS = 256  # masks per face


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
    return f"Method {config.method} drops no tokens in this run."


def restore_discriminators(workdir: Path, model: TrainedModel) -> list[Params]:
    phase = METHODS[model.record.config.method].phases(model.record.config, model.detector)[-1]
    names, shapes = [f"token_{site}" for site in range(SITES)], phase.init(key=jax.random.key(0))
    wanted = {"training": {"params": {name: shapes[name] for name in names}}}
    groups = checkpoints.load(workdir, model.step, wanted)["training"]["params"]
    return [jax.device_get(groups[name]) for name in names]


def drop_rates(unit: TokenDropUnit, params: Params, cells: Array) -> Float[Array, "faces tokens"]:
    """Returns percents of the masks drawn for each face, taken for one of the source."""
    # The unit takes the first half of a batch for the source.
    both = jnp.tile(cells, (2, 1, 1))

    def dropped(key: PRNGKeyArray) -> Array:
        keys = jax.random.split(key, len(both))
        _, ranking = unit.bind({"params": params}).discriminate(unit.pool(both), keys)
        return mask(ranking, unit.count(cells.shape[1]))[: len(cells)] == 0

    return 100 * jax.vmap(dropped)(jax.random.split(jax.random.key(0), _DRAWS)).mean(axis=0)


def rates_at_every_site(
    unit: TokenDropUnit, detector: Detector, params: Params, crops: Crops, landmarks: None
) -> Float[Array, "faces sites tokens"]:
    """A measure for the scorer. `params` has the "model" and its "discriminators"."""
    rates = []

    def after_block(site: int, tokens: Tokens) -> Tokens:
        rates.append(drop_rates(unit, params["discriminators"][site], tokens.cells))
        return tokens

    inputs = central_view(detector, crops, landmarks)
    detector.bind({"params": params["model"]}).features(*inputs, Hooks(after_block=after_block))
    return jnp.stack(rates, axis=1)
