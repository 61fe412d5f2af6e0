import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from audd_jax.methods.losses import AuLoss, balancing_weights
from audd_jax.models.architecture import standardise
from audd_jax.training.augmentation import blur_and_noise
from audd_jax.training.optimiser import scale_by_muon
from tests import needs


@pytest.mark.parametrize("shape", [(3, 3, 8, 16), (16, 48)])
def test_muon_is_optaxs_for_hidden_kernels_and_adam_for_the_rest(shape):
    rng = np.random.default_rng(0)
    # Nearly of rank one, as real gradients are.
    kernel = (1 + 0.05 * rng.standard_normal(shape)).astype(np.float32)
    grads = {"layer": {"kernel": kernel, "bias": kernel[0].ravel()}, "kernel": kernel}
    ours, _ = jax.jit(scale_by_muon().update)(grads, scale_by_muon().init(grads))
    matrix, theirs = kernel.reshape(-1, shape[-1]), optax.contrib.scale_by_muon(nesterov=False)
    expected = jax.jit(theirs.update)(matrix, theirs.init(matrix))[0]
    expected *= 0.2 * max(matrix.shape) ** 0.5
    np.testing.assert_allclose(ours["layer"]["kernel"].reshape(matrix.shape), expected, atol=5e-3)
    for adams in (ours["kernel"], ours["layer"]["bias"]):
        np.testing.assert_allclose(adams, 1, atol=1e-4)  # its first step is the gradient's sign


def test_standardising_ignores_exposure_colour_and_background_and_mirrors():
    pixels = np.random.default_rng(0).uniform(0, 255, (1, 32, 32, 3))
    changed = pixels * np.array([0.5, 0.7, 0.6]) + np.array([30, 0, 60])
    changed[:, :, :8] = 255
    np.testing.assert_allclose(
        standardise(changed)[:, :, 8:], standardise(pixels)[:, :, 8:], atol=0.05
    )
    np.testing.assert_allclose(
        standardise(pixels[:, :, ::-1]), standardise(pixels)[:, :, ::-1], atol=1e-5
    )
    assert not standardise(np.zeros((1, 32, 32, 3))).any()


def test_degrading_keeps_brightness_and_place_and_leaves_a_quarter_of_the_images_alone():
    image = np.zeros((64, 64, 3), np.uint8)
    image[:, 32:] = 200
    keys = jax.random.split(jax.random.key(0), 200)
    change = np.asarray(jax.jit(jax.vmap(lambda key: blur_and_noise(image, key=key)))(keys)) - image
    assert np.abs(change.mean(axis=(1, 2, 3))).max() < 0.3
    assert 3 < change[:, :, :24].std(axis=(1, 2, 3)).max() < 4.3
    assert 30 < change[:, :, 31].mean(axis=(1, 2)).max() < 100
    assert np.mean(np.abs(change).max(axis=(1, 2, 3)) < 1e-6) == pytest.approx(0.27, abs=0.1)


def test_the_balanced_loss_is_pytorchs():
    torch, rng = needs.module("torch"), np.random.default_rng(0)
    labels, logits = (rng.random((200, 2)) < [0.1, 0.7]).astype(int), rng.normal(size=(200, 2))
    expected = torch.nn.functional.binary_cross_entropy_with_logits(
        torch.tensor(logits),
        torch.tensor(labels).double(),
        pos_weight=torch.tensor((1 / labels.mean(axis=0) - 1) ** 0.5),
    )
    ours = AuLoss(present_weights=balancing_weights(labels, 0.5))(jnp.array(logits), labels)
    assert float(ours) == pytest.approx(2 * float(expected), rel=1e-5)
