"""AUDD against Algorithm 1 as written plainly in PyTorch, given the same random draws."""

import jax
import numpy as np
import pytest
from flax.traverse_util import flatten_dict

from audd_jax.settings.loading import load_config, override
from tests import needs

SHAPE = {
    "model.stage_depths": "1,1,1",
    "model.width": 16,
    "model.heads": 2,
    "model.block_depth": 1,
    "model.image_size": 48,
    "aus": "1,2,4",
    "batch_size": 2,
    "precision": "float32",
    "audd.whole_tokens": False,
    "audd.channel_weight": 0.7,
    "audd.token_weight": 1.9,
}


def make_case(config_name, **overrides):
    needs.module("timm")
    from tests.reference.agreement import Case

    return Case(override(load_config(config_name), SHAPE | overrides))


def reference_gradients(case, channel_site, token_site):
    import torch

    from tests.reference.agreement import as_flax

    case.reference.zero_grad()
    loss = case.torch_loss(channel_site, token_site)
    loss.backward()
    tensors = case.reference.state_dict(keep_vars=True)
    grads = {n: torch.zeros_like(t) if t.grad is None else t.grad for n, t in tensors.items()}
    return loss.item(), flatten_dict(as_flax(grads), sep="/")


@pytest.mark.parametrize(("size", "token_site"), [("base", 0), ("small", 1), ("base", 2)])
def test_loss_and_every_gradient_equal_the_plain_algorithm(size, token_site):
    case = make_case(size, **{"audd.stop_at_chance": token_site > 0})
    ours = jax.jit(jax.value_and_grad(case.flax_loss(token_site)))
    for channel_site in range(3):
        loss, grads = ours(case.params, channel_site)
        expected_loss, expected = reference_gradients(case, channel_site, token_site)
        assert float(loss) == pytest.approx(expected_loss, rel=1e-5)
        grads = flatten_dict(grads, sep="/")
        assert grads.keys() == expected.keys()
        for path, grad in expected.items():
            error = np.linalg.norm(grads[path] - grad)
            # Rounding can put one ReLU's input on the other side of zero, which moves every
            # gradient before it. PyTorch's own convolutions differ from each other in that way.
            tolerance = 5e-3 if "/stages_" in path else 1e-3
            assert error <= tolerance * np.linalg.norm(grad) + 1e-7, path
        assert np.any(expected[f"channel_{channel_site}/kernel"])
        assert not np.any(grads[f"channel_{(channel_site + 1) % 3}/kernel"])


def test_bfloat16_follows_float32():
    # Without dropping, where a rounded score could change a mask.
    case = make_case("base", **{"precision": "bfloat16", "audd.drop_ratio": 0})
    loss, grads = jax.jit(jax.value_and_grad(case.flax_loss(0)))(case.params, 1)
    expected_loss, expected = reference_gradients(case, 1, 0)
    assert float(loss) == pytest.approx(expected_loss, rel=2e-2)
    assert float(loss) != pytest.approx(expected_loss, rel=1e-6)
    grads = flatten_dict(grads, sep="/")
    ours, theirs = (
        np.concatenate([np.ravel(g[path]) for path in expected]) for g in (grads, expected)
    )
    assert ours.dtype == np.float32
    assert ours @ theirs / np.linalg.norm(ours) / np.linalg.norm(theirs) > 0.97
