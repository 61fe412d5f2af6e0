import io

import jax
import numpy as np
import optax
import pytest
from PIL import Image
from scipy.spatial.distance import cdist

from audd_jax.devices import divide
from audd_jax.methods.method import schedule
from audd_jax.ops.numerics import Numerics
from audd_jax.protocol import Frames
from audd_jax.settings.defaults import defaults
from audd_jax.training.augmentation import crop_and_flip
from audd_jax.training.loader import load_batches
from audd_jax.training.optimiser import build_optimiser
from audd_jax.training.trainer import Trainer
from data_pipelines.storage.dataset import open_dataset
from tests import needs
from tests.reference.workload import inputs_for, random_pixels
from tests.tiny import tiny_config, tiny_marl


def test_only_the_drawn_discriminators_move_and_statistics_stay_frozen():
    trainer = Trainer(tiny_config(aus="1,2,4,6,12"))
    state, pixels = trainer.initial_state(None), divide(random_pixels(trainer.config))
    history = [jax.tree.map(np.array, state.params)]
    for channel in (0, 2):
        drawn = inputs_for(trainer, channel, 1)
        state, _ = trainer.step(state, drawn, pixels)
        history.append(jax.tree.map(np.array, state.params))
    changed = jax.tree.map(lambda a, b: bool((a != b).any()), *history[1:])
    moved = {group for group, leaves in changed.items() if any(jax.tree.leaves(leaves))}
    assert moved == {"backbone", "head", "channel_2", "token_1"}
    norm = changed["backbone"]["stages_0"]["stem"]["norm"]
    assert norm == {"scale": True, "bias": True, "running_mean": False, "running_var": False}


@pytest.mark.parametrize(
    ("method", "expected"),
    [
        ("source", set()),
        ("target", set()),
        ("cd_unit", {"channel"}),
        ("td_unit", {"token"}),
        ("adversarial", {"channel", "token"}),
        ("random_masks", set()),
    ],
)
def test_each_ablation_has_its_own_adversaries(method, expected):
    trainer = Trainer(tiny_config(aus="1,2", method=method, source_only_share=0))
    state = trainer.initial_state(None)
    inputs = state, trainer.inputs(0), divide(random_pixels(trainer.config))
    _, metrics = jax.eval_shape(trainer.step.pmapped, *inputs)
    assert {name.split("_")[0] for name in metrics if name.endswith("domain_loss")} == expected


@pytest.mark.parametrize("method", ["audd", "dann", "mcd", "dta"])
@pytest.mark.slow
def test_the_gpu_step_can_be_differentiated_through_cudnn_attention(method, monkeypatch):
    """Tracing needs no GPU. It shows that the step can be built, not that it runs."""
    on_gpu = Numerics(jax.numpy.bfloat16, jax.numpy.bfloat16, "gpu")
    monkeypatch.setattr("audd_jax.settings.loading.choose_numerics", lambda _: on_gpu)
    monkeypatch.setattr(
        "jax._src.cudnn.fused_attention_stablehlo.check_cudnn_version", lambda: 91200
    )
    # 16 tokens, of which 13 are left after dropping: an odd number, as `base`'s 133 is.
    settings = {"model.image_size": 64, "audd.drop_ratio": 0.25, "micro_batches": 2}
    settings["batch_size"] = 12  # 3 on a device, so a part is padded
    trainer = Trainer(tiny_config(aus="1,2", method=method, source_only_share=0, **settings))
    drawn = inputs_for(trainer, 0, 0) if method == "audd" else trainer.inputs(0)
    inputs = trainer.initial_state(None), drawn, divide(random_pixels(trainer.config))
    assert "dot_product_attention_bwd" in str(jax.make_jaxpr(trainer.step.pmapped)(*inputs))


def test_marls_gpu_step_can_be_built_on_vgg_in_micro_batches(monkeypatch):
    on_gpu = Numerics(jax.numpy.bfloat16, jax.numpy.bfloat16, "gpu")
    monkeypatch.setattr("audd_jax.settings.loading.choose_numerics", lambda _: on_gpu)
    settings = {"model.trunk": "vgg19", "marl.tasks": 8, "micro_batches": 2}
    trainer = Trainer(tiny_marl(aus="1,2", **settings))
    inputs = trainer.initial_state(None), trainer.inputs(0), divide(random_pixels(trainer.config))
    state, _ = jax.eval_shape(trainer.step.pmapped, *inputs)
    assert {leaf.dtype.name for leaf in jax.tree.leaves(state.params)} == {"float32"}


def test_the_nine_pairs_of_sites_are_equally_likely():
    phase = Trainer(tiny_config(aus="1")).phases[-1]
    pairs = [3 * int(sites.channel) + sites.token for sites in map(phase.draw, range(4500))]
    np.testing.assert_allclose(np.bincount(pairs), 500, atol=70)


def test_the_papers_optimiser_equals_pytorchs():
    torch = needs.module("torch")
    settings = defaults().optimiser
    ours, params = build_optimiser(settings), {"kernel": np.float32([1, -2, 3])}
    state, tensor = ours.init(params), torch.tensor(params["kernel"])
    theirs = torch.optim.SGD([tensor], 0.001, 0.9, weight_decay=5e-4, nesterov=True)
    steps = torch.optim.lr_scheduler.MultiStepLR(theirs, [8], 0.1)
    for step, gradient in enumerate(np.float32(np.random.default_rng(0).normal(0, 50, (10, 3)))):
        direction, state = ours.update({"kernel": gradient}, state, params)
        params = optax.tree.add_scale(params, -schedule(settings, range(10))(step), direction)
        tensor.grad = torch.tensor(gradient)
        theirs.step()
        steps.step()
    np.testing.assert_allclose(params["kernel"], tensor.numpy(), rtol=1e-6)


def test_augmentation_gives_every_crop_and_both_flips():
    framed = np.arange(4 * 4 * 3, dtype=np.uint8).reshape(4, 4, 3)
    keys = jax.random.split(jax.random.key(0), 300)
    seen = np.asarray(jax.vmap(lambda key: crop_and_flip(framed, 2, key=key))(keys))
    crops = [
        framed[i : i + 2, j : j + 2][:, ::flip] for i, j in np.ndindex(3, 3) for flip in (1, -1)
    ]
    assert {crop.tobytes() for crop in seen} == {crop.tobytes() for crop in crops}


def test_each_pass_holds_every_frame_once_in_a_new_order_with_its_label(data_dir):
    frames = Frames(open_dataset(data_dir, "left"), np.arange(10, 34))
    trainer = Trainer(tiny_config(aus="1,2,4,6,12", method="source", **{"model.image_size": 224}))
    batches = jax.device_get(list(load_batches(trainer.phases, frames, None)[:6]))
    shown = np.concatenate([batch["labelled"] for batch in batches]).reshape(48, -1)
    stored = [Image.open(io.BytesIO(frames.dataset.jpeg(row))) for row in frames.rows]
    distances = cdist(shown, np.reshape(stored, (24, -1)), "chebyshev")
    assert distances.min(axis=1).max() <= 3
    passes = distances.argmin(axis=1).reshape(2, -1)
    assert (np.sort(passes) == np.arange(24)).all()
    assert (passes[0] != passes[1]).any()
    labels = np.concatenate([batch["labels"] for batch in batches]).reshape(48, -1)
    np.testing.assert_array_equal(labels, frames.labels(trainer.config.aus)[passes.ravel()])
