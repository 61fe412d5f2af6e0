"""However a batch is divided among devices and parts, the update is that of the whole batch."""

import math

import jax
import numpy as np
import pytest

from audd_jax.devices import AXIS
from audd_jax.methods.phase import Batch, Faces
from audd_jax.protocol import Frames
from audd_jax.training import memory
from audd_jax.training.loader import load_batches
from audd_jax.training.parts import mean_gradients
from audd_jax.training.step import Step
from audd_jax.training.trainer import Trainer
from data_pipelines.storage.dataset import open_dataset
from tests.tiny import flattened, tiny_config


@pytest.mark.parametrize(
    ("devices", "groups", "group", "parts"),
    [(4, 8, 1, 2), (4, 9, 1, 1), (4, 1, 1, 1), (1, 7, 1, 3), (3, 13, 1, 2), (4, 5, 3, 9)],
)
def test_padding_counts_in_no_gradient_and_no_metric(devices, groups, group, parts):
    def loss(weights, batch):
        both = batch.both_domains().images.reshape(2, -1, group, 3) @ weights
        spread = both.var(axis=2).mean()  # would show a group that was split
        return (both**2).mean() + spread, {"spread": spread}

    def batch_of(images):
        return Batch(Faces(images[0], None), images[0], Faces(images[1], None))

    rng, size = np.random.default_rng(0), groups * group
    padded = -(-groups // devices) * devices * group
    weights, images = np.float32([1, -2, 3]), rng.standard_normal((2, padded, 3), np.float32)
    (value, metrics), expected = jax.value_and_grad(loss, has_aux=True)(
        weights, batch_of(images[:, :size])
    )
    found = jax.pmap(
        lambda batch: mean_gradients(loss, weights, batch, parts, group, padded - size),
        AXIS,
        out_axes=None,
    )(batch_of(images.reshape(2, devices, -1, 3)))
    np.testing.assert_allclose(
        flattened(found), flattened((expected, metrics | {"loss": value})), rtol=1e-5
    )


@pytest.mark.slow
def test_an_uneven_batch_on_four_devices_gives_the_update_of_one(data_dir):
    settings = {"batch_size": 5, "source_only_share": 0, "precision": "float32"}
    plain = {"optimiser.name": "sgd", "optimiser.learning_rate": 0.1, "model.image_size": 32}
    config = tiny_config(aus="1,2", **settings, **plain)
    on_four, on_one = Trainer(config), Trainer(config)
    domains = (Frames(open_dataset(data_dir, name), np.arange(20)) for name in ("left", "right"))
    padded = load_batches(on_four.phases, *domains)[0]
    assert padded["unlabelled"].shape[:2] == (4, 2)
    whole = jax.tree.map(lambda array: np.concatenate(array)[None, :5], jax.device_get(padded))
    start = jax.device_get(on_four.initial_state())

    def two_steps(trainer, batch):
        """The discriminators start at zero, so the model first feels them in the second."""
        state = start
        for _ in range(2):
            state, metrics = jax.device_get(trainer.step(state, trainer.inputs(5), batch))
        moved = jax.tree.map(np.subtract, state.params, start.params)
        return {name: flattened(group) for name, group in moved.items()}, metrics

    (found, metrics), (expected, wanted) = two_steps(on_four, padded), two_steps(on_one, whole)
    np.testing.assert_allclose(flattened(metrics), flattened(wanted), rtol=1e-4)
    for name, move in expected.items():
        assert np.linalg.norm(found[name] - move) <= 1e-3 * np.linalg.norm(move), name


def compiled_in(monkeypatch, limit, **settings):
    """Returns the parts tried, where a step needs 10 bytes, 20 of workspace, and 10 an image."""
    tried = []

    def compile(step, state, examples):
        tried.append(step.micro_batches)
        step.programs = {None: (10, 20 + 10 * -(-36 // step.micro_batches))}

    monkeypatch.setattr(Step, "compile", compile)
    monkeypatch.setattr(memory, "bytes_needed", lambda needs: needs)
    trainer = Trainer(tiny_config(aus="1", batch_size=4 * 36, **settings))
    memory.compile_to_fit(trainer, None, [], limit)
    assert trainer.step.micro_batches == tried[-1]
    return tried


@pytest.mark.parametrize(
    ("limit", "tried"),
    [(math.inf, [1]), (440, [1]), (430, [1, 2]), (160, [1, 3, 4]), (20, [1, 36])],
)
def test_the_fewest_parts_that_leave_a_tenth_free_are_chosen(monkeypatch, limit, tried):
    assert compiled_in(monkeypatch, limit) == tried


@pytest.mark.parametrize("parts", [1, 5])
def test_a_given_number_of_parts_holds(monkeypatch, parts):
    assert compiled_in(monkeypatch, 20, micro_batches=parts) == [parts]
