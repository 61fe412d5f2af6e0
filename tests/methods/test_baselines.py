"""DANN, MCD and DTA, each against the property that defines it."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from audd_jax.methods.dta import adversarial_mask, divergence
from audd_jax.methods.phase import MODEL, Batch, Faces, State
from audd_jax.models.parameters import initialise
from audd_jax.training.trainer import Trainer
from tests.tiny import flattened, tiny_config


def setting(name, size=16):
    config = tiny_config(
        method=name, aus="1,2,4", precision="float32", **{"model.image_size": size}
    )
    method = Trainer(config).phases[-1]
    method = replace(method, weight=1.0) if hasattr(method, "weight") else method
    detector = method.detector
    params = initialise(detector, key=jax.random.key(0)) | method.init(key=jax.random.key(1))
    rng = np.random.default_rng(0)
    source, target = (
        Faces(
            np.float32(rng.normal(shift, 1, (6, size, size, 3))),
            jax.random.split(jax.random.key(2), 6),
        )
        for shift in (0, 1)
    )
    return method, params, Batch(source, rng.integers(2, size=(6, 3)), target)


def plain_descent(rate, log):
    def apply_gradients(state, loss, batch, groups):
        grads, metrics = jax.grad(loss, has_aux=True)(state.params, batch)
        moved = {
            name: optax.tree.add_scale(state.params[name], -rate, grads[name]) for name in groups
        }
        log.append(state.params | moved)
        return state.replace(params=log[-1]), metrics

    return apply_gradients


def test_dann_features_climb_the_domain_loss_that_the_adversary_descends():
    method, params, batch = setting("dann")

    @jax.jit
    def gradients(reversal):
        return jax.grad(method.loss, has_aux=True)(params, batch, reversal)[0]

    # A reversal of -1 is no reversal, and one of 0 leaves the AU loss alone.
    au_only, unreversed, dann = gradients(0.0), gradients(-1.0), gradients(0.3)
    domain = flattened(unreversed["backbone"]) - flattened(au_only["backbone"])
    assert np.linalg.norm(domain) > 1e-2
    np.testing.assert_allclose(
        flattened(dann["backbone"]), flattened(au_only["backbone"]) - 0.3 * domain, atol=1e-5
    )
    np.testing.assert_allclose(
        flattened(dann["adversary"]), flattened(unreversed["adversary"]), atol=1e-6
    )
    assert method.draw(method.steps.start) == 0
    assert method.draw(method.steps.stop) == pytest.approx(1, rel=1e-3)


def test_mcd_classifiers_widen_the_discrepancy_and_the_generator_narrows_it():
    method, params, batch = setting("mcd")

    @jax.jit
    def after_each_step():
        log = []
        method.update(State(0, params, {}), batch, 20.0, plain_descent(1e-4, log))
        return log, [method.generator_loss(each, batch, 1)[0] for each in log]

    (a, b, c), discrepancy = after_each_step()
    assert discrepancy[0] < discrepancy[1] > discrepancy[2]
    assert (flattened(a["backbone"]) == flattened(b["backbone"])).all()
    assert (
        flattened([b["head"], b["difference"]]) == flattened([c["head"], c["difference"]])
    ).all()


def test_dta_masks_stay_in_budget_and_disturb_more_than_random_flips():
    rng = np.random.default_rng(0)
    features, kernel = rng.normal(size=(200, 40)), rng.normal(0, 0.3, (40, 3))

    def predict(mask):
        return jnp.asarray(features * mask) @ kernel

    mask = np.float32(rng.uniform(size=(200, 40)) > 0.1)
    worst = adversarial_mask(predict, predict(mask), mask, flips=2)
    assert (worst != mask).sum(axis=1).max() == 2
    by_chance = np.where(rng.uniform(size=mask.shape).argsort(axis=1) < 2, 1 - mask, mask)
    assert divergence(predict(mask), predict(mask)) == 0
    assert divergence(predict(mask), predict(worst)) > 2 * divergence(
        predict(mask), predict(by_chance)
    )


def test_dta_training_makes_target_predictions_survive_their_masks():
    method, params, batch = setting("dta")

    @jax.jit
    def step(state):
        return method.update(state, batch, 1e5, plain_descent(1e-6, []))

    state, before = step(State(0, params, {}))
    assert state.params.keys() == MODEL.keys()
    for _ in range(10):
        state, after = step(state)
    for term in ("channel_consistency", "element_consistency"):
        assert 0 < after[term] < before[term]
