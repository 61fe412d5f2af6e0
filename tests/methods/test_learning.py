"""Every method learns the drawn faces, and takes a loss that may be divided among devices."""

import shutil
from dataclasses import replace

import jax
import numpy as np
import pytest

from audd_jax.evaluation.evaluate import evaluate
from audd_jax.methods import audd
from audd_jax.models.drop_units import zero_tokens
from audd_jax.tables import MEANS_OVER_IMAGES, METHODS
from audd_jax.training.checks import is_mean_over_images
from audd_jax.training.trainer import Trainer
from data_pipelines.drawn.datasets import draw_if_missing
from tests import processes
from tests.methods.test_baselines import setting
from tests.tiny import TINY, flattened, tiny_config, tiny_marl

LEARNING = TINY | {"source": "drawn_studio", "target": "drawn_webcam", "model.image_size": 32}
LEARNING |= {"steps": 200, "batch_size": 16, "checkpoint_every": 200, "log_every": 100}
LEARNING |= {"optimiser.name": "muon", "optimiser.learning_rate": 0.01, "model.levelled": True}
ABLATIONS = "adversarial", "cd_unit", "td_unit", "random_masks"  # `audd` with parts switched off
# Meta-learning starts slowly: after 200 steps, the seed and the CPU decide whether it has.
OWN = {"marl": {"model.network": "plain", "steps": 500, "checkpoint_every": 500}}
OWN["marl"] |= {"marl.outer_rate": 0.006, "marl.tasks": 2, "marl.query": 5}


@pytest.fixture(scope="module")
def drawn(tmp_path_factory):
    draw_if_missing(folder := tmp_path_factory.mktemp("drawn"), ["drawn_studio", "drawn_webcam"])
    yield folder
    shutil.rmtree(folder)


@pytest.mark.slow
@pytest.mark.parametrize("method", [name for name in METHODS if name not in ABLATIONS])
def test_a_method_learns_far_more_than_always_answering_present(method, drawn, tmp_path):
    """On the target's test subjects. In a process of its own, for one device."""
    settings = LEARNING | {"method": method, "data_dir": drawn} | OWN.get(method, {})
    processes.train(tmp_path, settings, devices=1).succeeds()
    result = evaluate(tmp_path)
    assert result["mean_f1"] > result["mean_always_present_f1"] + 15


@pytest.mark.slow
@pytest.mark.parametrize("method", sorted(MEANS_OVER_IMAGES))
def test_the_methods_that_a_run_does_not_check_are_means_over_images(method):
    configured = tiny_marl if method == "marl" else tiny_config
    trainer = Trainer(configured(method=method, aus="1,2", **{"model.image_size": 32}))
    state = jax.device_get(trainer.initial_state())
    assert is_mean_over_images(trainer.phases[-(method != "marl")], state)


def test_the_fast_paths_change_neither_the_loss_nor_its_gradient(monkeypatch):
    phase, params, batch = setting("audd", size=32)

    def loss_and_gradient():
        loss = jax.value_and_grad(lambda params: phase.loss(params, batch, audd.Sites(1, 0))[0])
        return flattened(jax.jit(loss)(params))

    fast = loss_and_gradient()
    monkeypatch.setattr(audd, "merge_dropped_tokens", zero_tokens)
    monkeypatch.setattr(audd, "skip_target", lambda features, sources: features)
    assert np.linalg.norm(loss_and_gradient() - fast) < 1e-4 * np.linalg.norm(fast)


def test_random_masks_equal_audd_whose_discriminators_know_nothing():
    """So leaving the target's images out of them changes nothing."""
    masks, params, batch = setting("random_masks", size=32)
    params |= jax.tree.map(np.zeros_like, masks.init(key=jax.random.key(0)))
    whole = replace(masks, channel_weight=1.0, token_weight=1.0)
    first, second = (
        jax.jit(lambda params, phase=phase: phase.loss(params, batch, audd.Sites(1, 0)))(params)
        for phase in (masks, whole)
    )
    np.testing.assert_allclose(first[0], second[1]["au_loss"], rtol=1e-5)


@pytest.mark.parametrize(
    ("method", "drops"), [("adversarial", False), ("cd_unit", True), ("td_unit", True)]
)
def test_an_ablation_drops_features_only_if_it_has_a_unit(method, drops):
    phase, params, batch = setting(method, size=32)

    @jax.jit
    def au_losses(params):
        plain = batch.au_loss(phase.model(params)(batch.labelled.images))
        return plain, phase.loss(params, batch, phase.draw(0))[1]["au_loss"]

    plain, ours = au_losses(params)
    assert (abs(ours - plain) > 1e-5) == drops
