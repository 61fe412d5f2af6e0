"""The meta-gradient, the tasks and the losses, each against a plainer computation."""

from dataclasses import replace
from types import SimpleNamespace

import jax
import numpy as np
import optax
import pytest
from hypothesis import given, settings, strategies

from audd_jax.evaluation import scoring
from audd_jax.methods.losses import AuLoss, rarity_weights
from audd_jax.methods.marl.stages import SubjectTasks
from audd_jax.methods.phase import Batch, Faces
from audd_jax.models.layers import FROZEN_STATISTICS
from audd_jax.models.parameters import initialise
from audd_jax.ops.numerics import Numerics
from audd_jax.settings.loading import build_detector, load_config, override
from audd_jax.training import run
from audd_jax.training.loader import load_batches
from audd_jax.training.run import plan_run
from audd_jax.training.trainer import Trainer
from tests import needs
from tests.tiny import tiny_config, tiny_marl


@jax.enable_x64(True)
def test_the_meta_gradient_matches_finite_differences_and_first_order_does_not():
    """In float64, so that a difference can be small enough to cross no ReLU's kink."""
    wide = Numerics(np.float64, np.float64, "any")
    changes = {"model.image_size": 16, "model.network": "regions", "marl.inner_rate": 0.5}
    config, rng = tiny_marl(aus="1,12", **changes), np.random.default_rng(0)
    detector = build_detector(config).clone(numerics=wide)
    method = replace(Trainer(config).phases[0], detector=detector)
    params = initialise(detector, key=jax.random.key(0))
    params = jax.tree.map(lambda leaf: leaf + rng.uniform(0, 0.01, leaf.shape), params)
    faces = Faces(rng.normal(size=(8, 16, 16, 3)), None, rng.uniform(2, 14, (8, 468, 2)))
    batch = Batch(faces, rng.integers(2, size=(8, 2)), None, AuLoss((0.5, 1.5), 1.5))

    def compiled(method):
        return jax.jit(jax.value_and_grad(lambda params: method.loss(params, batch, None)[0]))

    def along(direction, gradient):
        return sum(jax.tree.leaves(jax.tree.map(np.vdot, direction, gradient)))

    def random_unless_frozen(path, leaf):
        return rng.normal(size=leaf.shape) * (path[-1].key not in FROZEN_STATISTICS)

    exact, rough = compiled(method), compiled(replace(method, second_order=False))
    for _ in range(3):
        direction = jax.tree.map_with_path(random_unless_frozen, params)
        above, below = (
            float(exact(jax.tree.map(lambda p, d, h=h: p + h * d, params, direction))[0])
            for h in (1e-8, -1e-8)
        )
        gradient = (above - below) / 2e-8
        assert along(direction, exact(params)[1]) == pytest.approx(gradient, rel=1e-5)
        assert along(direction, rough(params)[1]) != pytest.approx(gradient, rel=1e-2)


def test_the_meta_loss_and_all_its_gradients_equal_pytorchs(monkeypatch):
    monkeypatch.setattr("audd_jax.ops.cpu.convolutions._MANY_CHANNELS", 16)
    needs.module("timm")
    from tests.reference.marl_agreement import both_sides

    changes = {"marl.inner_rate": 0.1, "model.stage_depths": "1,1"}
    ours, theirs = both_sides(tiny_marl(aus="1,12,24", precision="float32", **changes))
    assert ours[0] == pytest.approx(theirs[0], rel=1e-5)
    for (path, mine), reference in zip(
        jax.tree.leaves_with_path(ours[1]), jax.tree.leaves(theirs[1]), strict=True
    ):
        assert np.linalg.norm(mine - reference) <= 1e-3 * np.linalg.norm(reference), path


@settings(derandomize=True, deadline=None, max_examples=50)
@given(strategies.lists(strategies.integers(1, 12), max_size=8), strategies.integers(0, 10**6))
def test_a_task_is_different_frames_of_one_subject(counts, step):
    subjects = np.repeat(np.arange(len(counts) + 1), [*counts, 4]).astype(str)
    subjects = np.random.default_rng(0).permutation(subjects)
    frames = SimpleNamespace(column=lambda name: subjects)
    tasks = SubjectTasks(20, group=4).over(frames, seed=0)(step).reshape(5, 4)
    assert all(len(set(task)) == 4 and len(set(subjects[task])) == 1 for task in tasks)
    enough = 1 + sum(count >= 4 for count in counts)
    assert len(set(subjects[tasks[:, 0]])) == min(enough, 5)


def test_the_loss_is_the_papers_and_ignores_unknown_labels():
    rng = np.random.default_rng(0)
    labels, logits = (
        np.int8(rng.random((50, 3)) < [0.1, 0.3, 0.6]),
        np.float32(rng.normal(size=(50, 3))),
    )
    inverse, predicted = 1 / labels.mean(axis=0), 1 / (1 + np.exp(-logits))
    entropy = -(labels * np.log(predicted) + (1 - labels) * np.log(1 - predicted))
    dice = 1 - (2 * labels * predicted + 1) / (labels**2 + predicted**2 + 1)
    expected = ((entropy + 1.5 * dice) @ (inverse / inverse.sum())).mean()
    loss = AuLoss(rarity_weights(labels), 1.5)
    assert float(loss(logits, labels)) / 3 == pytest.approx(expected, rel=1e-5)
    padded = np.vstack([logits, logits]), np.vstack([labels, np.full_like(labels, -1)])
    assert rarity_weights(padded[1]) == loss.weights
    assert float(loss(*padded)) == pytest.approx(3 * expected / 2, rel=1e-5)


def test_an_au_that_never_or_hardly_occurs_does_not_take_all_the_weight():
    labels = np.zeros((10_000, 4), np.int8)
    labels[:1, 1], labels[:2000, 2], labels[:, 3] = 1, 1, -1
    never, once, common, unknown = rarity_weights(labels)
    assert never == unknown < common < once <= 20.1 * common


def test_the_first_stage_ends_with_the_parameters_that_tested_best():
    trainer = Trainer(tiny_marl(aus="1", **{"marl.test_every": 1}))
    state, seen = trainer.initial_state(None), {}
    for step, f1 in enumerate([30, 50, 40, 45], 1):
        state = state.replace(params=optax.tree.scale(1.1, state.params))
        seen[step] = state.params
        state, row = trainer.phases[0].after_step(state, step, lambda *_, f1=f1: f1)
        assert row == {"meta_test_f1": f1}
        jax.tree.map(np.testing.assert_array_equal, state.params, seen[2 if step == 4 else step])


def test_padding_keeps_each_task_whole_and_its_extra_ones_unlabelled(rig, monkeypatch):
    monkeypatch.setattr(scoring, "read_pixels", lambda dataset, rows, side: rows)
    record, protocol, _ = plan_run(tiny_marl(data_dir=rig))
    trainer = Trainer(record.config)
    batch = jax.device_get(load_batches(trainer.phases, protocol.labelled, None)[0])
    rows, labels = batch["labelled"].reshape(8, 4), batch["labels"].reshape(8, -1)
    subjects = protocol.labelled.dataset.frames["subject"].to_numpy()[rows[:5]]
    assert len(set(rows[:5].ravel())) == 20 and (subjects == subjects[:, :1]).all()
    assert (labels[:5] >= 0).all() and (labels[5:] == -1).all()


@pytest.mark.parametrize(
    ("changes", "first", "total"),
    [({}, 120, 136), ({"steps": 50}, 25, 50), ({"model.network": "regions"}, 120, 120)],
)
def test_the_stages_lengths(rig, changes, first, total):
    config = override(load_config("marl_small"), {"data_dir": rig, "source": "lab"} | changes)
    config = plan_run(config).record.config  # 3 epochs of 84 frames are 16 steps
    assert (config.marl.first_steps, config.steps) == (first, total)


def test_the_papers_schedule():
    papers = {"steps": 10_300, "optimiser.schedule": "staircase"}
    trainer = Trainer(override(load_config("marl_disfa"), papers))
    rates = [trainer.inputs(step).learning_rate for step in (0, 9_999, 10_019, 10_021, 10_041)]
    np.testing.assert_allclose(rates, 1e-4 * np.array([1, 1, 1, 0.3, 0.09]), rtol=1e-6)


def test_any_method_can_take_the_weighted_and_dice_losses(data_dir, tmp_path, monkeypatch):
    seen = []
    monkeypatch.setattr(run, "run_loop", lambda *given: seen.extend(given))
    run.train(tiny_config(data_dir=data_dir, **{"loss.weighted": True, "loss.dice": 1.5}), tmp_path)
    trainer, protocol, *_ = seen
    inverse = 1 / protocol.labelled.labels(protocol.aus).mean(axis=0)
    np.testing.assert_allclose(trainer.loss.weights, inverse / inverse.mean())
    assert trainer.loss.dice == 1.5
