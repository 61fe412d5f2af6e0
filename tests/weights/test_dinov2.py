from pathlib import Path

import jax
import numpy as np
import pytest
import safetensors.numpy

import audd_jax
from audd_jax.cli.main import main
from data_pipelines.errors import UserError
from tests import needs

SMALL = "facebook/dinov2-small"


def assert_same_tokens(weights, reference):
    """At 224 px, so that both sides also resize the position embeddings."""
    torch = needs.module("torch")
    module, params = audd_jax.pretrained(weights)
    pixels = np.random.default_rng(0).integers(256, size=(1, 28, 28, 3)).repeat(8, 1).repeat(8, 2)
    images = np.array(module.architecture.normalise(pixels))
    with torch.no_grad():
        expected = reference.eval()(torch.tensor(images).permute(0, 3, 1, 2)).last_hidden_state
    ours = jax.jit(module.apply)({"params": params}, images)
    np.testing.assert_allclose(ours, expected, atol=1e-4 * float(expected.abs().max()))


@pytest.mark.slow
def test_converted_small_equals_the_reference_on_the_real_weights(tmp_path):
    transformers = needs.module("transformers")
    needs.download(SMALL)
    assert main(["convert", SMALL, "--out", str(tmp_path / "out")]) == 0
    assert_same_tokens(tmp_path / "out", transformers.Dinov2Model.from_pretrained(SMALL))


def sibling(folder, **sizes):
    transformers = needs.module("transformers")
    from tests.reference.agreement import randomise

    sizes |= {"hidden_size": 128, "num_attention_heads": 2, "num_hidden_layers": 6}
    reference = transformers.Dinov2Model(transformers.Dinov2Config(image_size=98, **sizes))
    randomise(reference)
    reference.save_pretrained(folder)
    return reference


def test_another_size_is_read_from_its_tensors(tmp_path):
    assert_same_tokens(tmp_path, sibling(tmp_path))


def test_the_giants_gated_layers_are_refused(tmp_path):
    sibling(tmp_path, use_swiglu_ffn=True)
    with pytest.raises(UserError, match=r"lacks blocks_0/encoder_0/mlp_in"):
        audd_jax.pretrained(tmp_path)


def test_registers_are_not_silently_left_out(tmp_path):
    tensors = safetensors.numpy.load_file(Path(needs.download(SMALL)))
    tensors["embeddings.register_tokens"] = np.ones((1, 4, 384), np.float32)
    safetensors.numpy.save_file(tensors, tmp_path / "model.safetensors")
    with pytest.raises(UserError, match="register_tokens has no place"):
        audd_jax.pretrained(tmp_path)
