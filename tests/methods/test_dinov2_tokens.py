"""AUDD on DINOv2, against dropping written plainly: every token kept in its place."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from audd_jax.methods.audd import Sites, unit_keys
from audd_jax.methods.phase import Batch, Faces
from audd_jax.models import drop_units
from audd_jax.models.parameters import initialise
from audd_jax.models.transformer import Tokens
from audd_jax.settings.loading import load_config, override
from audd_jax.training.checks import check_config
from audd_jax.training.trainer import Trainer
from data_pipelines.errors import UserError


def test_patches_are_dropped_and_the_class_token_is_spared():
    sizes = {"model.width": 8, "model.heads": 1, "model.block_depth": 1, "model.image_size": 42}
    only_au_loss = {
        "aus": "1,2",
        "audd.drop_ratio": 0.34,
        "audd.token_weight": 0,
        "audd.whole_tokens": False,
        "precision": "float32",
    }
    method = Trainer(override(load_config("dinov2"), sizes | only_au_loss)).phases[-1]
    detector, key = method.detector, jax.random.key(0)
    model = jax.tree.map(lambda x: 10 * x if x.ndim > 1 else x, initialise(detector, key=key))
    params, keys = model | method.init(key=key), jax.random.split(key, 4)
    images = np.random.default_rng(0).standard_normal((4, 42, 42, 3), np.float32)
    batch = Batch(Faces(images[:2], keys[:2]), np.eye(2, dtype=int), Faces(images[2:], keys[2:]))

    @jax.jit
    def plainly():
        bound = detector.bind({"params": model})
        tokens = bound.backbone.blocks[0](bound.backbone._embed(images[:2])).values
        scores = params["token_0"]["kernel"][None, :, 0] * tokens[:, 1:].mean(axis=2)
        dropped = drop_units.rank_for_dropping(scores, keys=unit_keys(keys[:2])["token"])[:, :3]
        gains = (
            jnp.full((2, 10), 9 / 6).at[:, 0].set(1).at[np.arange(2)[:, None], dropped + 1].set(0)
        )
        tokens *= gains[..., None]
        for block in bound.backbone.blocks[1:]:
            tokens = block(Tokens(tokens)).values
        return batch.au_loss(bound.head(bound.backbone.norm(tokens).mean(axis=1)))

    ours, _ = jax.jit(method.loss)(params, batch, Sites(np.int32(0), 0))
    assert float(ours) == pytest.approx(float(plainly()), rel=1e-5)


@pytest.mark.parametrize("method", ["cd_unit", "dta"])
def test_methods_that_drop_a_stages_channels_are_refused(method):
    with pytest.raises(UserError, match="no residual stages"):
        check_config(override(load_config("dinov2"), {"method": method}))
