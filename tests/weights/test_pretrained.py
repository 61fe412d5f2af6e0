import jax
import numpy as np
import pytest
import safetensors.numpy

import audd_jax
from audd_jax.cli.main import main
from audd_jax.models.hybrid import NO_HOOKS
from audd_jax.tables import BACKBONES
from audd_jax.weights.files import CONVERTED_FILE, read_weights
from data_pipelines.errors import UserError
from tests import needs

RESNET18 = "resnet18.a1_in1k"


def relative_error(ours, theirs):
    return np.abs(ours - theirs).max() / np.abs(theirs).max()


@pytest.fixture(scope="module")
def resnet18_file():
    return needs.download(f"timm/{RESNET18}")


@pytest.mark.slow
def test_converted_base_equals_timm_without_its_class_token(tmp_path):
    timm, torch = needs.module("timm"), needs.module("torch")
    from safetensors.torch import save_file

    from tests.reference.agreement import randomise

    torch.manual_seed(0)
    reference = timm.create_model("vit_base_r50_s16_224.orig_in21k", num_classes=7).eval()
    randomise(reference)
    extras = {"pre_logits.fc.weight": torch.ones(3, 3)}
    save_file(reference.state_dict() | extras, tmp_path / "timm.safetensors")
    assert (
        main(["convert", str(tmp_path / "timm.safetensors"), "--out", str(tmp_path / "out")]) == 0
    )

    images = torch.rand(1, 3, 224, 224) * 2 - 1
    with torch.no_grad():
        tokens = reference.patch_embed(images) + reference.pos_embed[:, 1:]
        expected = reference.norm(reference.blocks(tokens)).numpy()
    module, params = audd_jax.pretrained(tmp_path / "out")
    ours = jax.jit(module.apply)({"params": params}, images.permute(0, 2, 3, 1).numpy())
    assert relative_error(ours, expected) < 1e-4


def test_torchvisions_names_for_vggs_classifier_are_passed_over(tmp_path):
    def paths(*heads):
        names = ["features.0.bias", *(f"{head}.bias" for head in heads)]
        file = tmp_path / f"{heads[0]}.safetensors"
        safetensors.numpy.save_file({name: np.zeros(4, np.float32) for name in names}, file)
        return list(read_weights(str(file))(BACKBONES["vgg19"]))

    assert paths("classifier.0", "classifier.6") == paths("head.fc") == ["stages_0/conv_0/bias"]


def test_resnet18_stages_equal_timms_on_the_real_weights(resnet18_file):
    timm, torch = needs.module("timm"), needs.module("torch")
    reference = timm.create_model(
        "resnet18", pretrained=True, pretrained_cfg_overlay={"file": resnet18_file}
    ).eval()
    module, params = audd_jax.pretrained(RESNET18)
    pixels = np.random.default_rng(0).integers(256, size=(2, 64, 64, 3))
    mean, std = (np.array(reference.pretrained_cfg[key]) for key in ("mean", "std"))
    images = torch.tensor((pixels / 255 - mean) / std).float().permute(0, 3, 1, 2)
    with torch.no_grad():
        expected = reference.forward_intermediates(images, (1, 2, 3), intermediates_only=True)
    maps = module.architecture.normalise(pixels)
    for stage, theirs in zip(module.bind({"params": params}).stages, expected, strict=True):
        maps = stage(maps)
        assert relative_error(maps, theirs.permute(0, 2, 3, 1).numpy()) < 1e-4


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        (lambda t: t.pop("layer2.0.bn1.bias"), "lacks stages_1/unit_0/layer_0/norm/bias"),
        (lambda t: t.update({"se.weight": np.ones(2)}), "se/scale has no place"),
        (lambda t: t.update({"bn1.bias": np.ones(2)}), r"is \(2,\), not \(64,\)"),
    ],
)
def test_every_tensor_is_accounted_for(resnet18_file, tmp_path, change, complaint):
    tensors = safetensors.numpy.load_file(resnet18_file)
    change(tensors)
    safetensors.numpy.save_file(tensors, tmp_path / "changed.safetensors")
    with pytest.raises(UserError, match=complaint):
        audd_jax.pretrained(tmp_path / "changed.safetensors")


def test_pickles_missing_files_and_future_formats_are_refused(tmp_path):
    (tmp_path / "model.pth").write_bytes(b"\x80\x02}q\x00.")
    with pytest.raises(UserError, match="pickled weights are never read"):
        read_weights(str(tmp_path / "model.pth"))
    with pytest.raises(UserError, match="No weights at"):
        read_weights("weights/mistyped.safetensors")
    future = {"audd_backbone_version": "2"}
    safetensors.numpy.save_file({"a": np.ones(1)}, tmp_path / CONVERTED_FILE, future)
    with pytest.raises(UserError, match="format version 2"):
        read_weights(str(tmp_path))


def test_convert_keeps_what_is_in_its_way(tmp_path, capsys):
    (tmp_path / "notes.txt").write_text("mine")
    assert main(["convert", RESNET18, "--out", str(tmp_path)]) == 1
    assert "not empty" in capsys.readouterr().err
    assert (tmp_path / "notes.txt").read_text() == "mine"


@pytest.mark.slow
def test_resnet50_stages_equal_timms_on_the_real_weights():
    timm, torch = needs.module("timm"), needs.module("torch")
    overlay = {"file": needs.download("timm/resnet50.a1_in1k")}
    reference = timm.create_model(
        "resnet50", pretrained=True, pretrained_cfg_overlay=overlay
    ).eval()
    module, params = audd_jax.pretrained("resnet50.a1_in1k")
    pixels = np.random.default_rng(0).integers(256, size=(2, 64, 64, 3))
    mean, std = (np.array(reference.pretrained_cfg[key]) for key in ("mean", "std"))
    images = torch.tensor((pixels / 255 - mean) / std).float().permute(0, 3, 1, 2)
    with torch.no_grad():
        (expected,) = reference.forward_intermediates(images, [3], intermediates_only=True)
    trunk = jax.jit(lambda params, images: module.bind({"params": params}).trunk(images, NO_HOOKS))
    ours = trunk(params, module.architecture.normalise(pixels))
    assert relative_error(ours, expected.permute(0, 2, 3, 1).numpy()) < 1e-4


@pytest.mark.slow
def test_converted_vit_equals_hugging_faces_on_the_real_weights(tmp_path):
    transformers, torch = needs.module("transformers"), needs.module("torch")
    needs.download(name := "google/vit-base-patch16-224")
    reference = transformers.ViTForImageClassification.from_pretrained(name).vit.eval()
    usual = transformers.AutoImageProcessor.from_pretrained(name)
    pixels = np.random.default_rng(0).integers(256, size=(1, 28, 28, 3)).repeat(8, 1).repeat(8, 2)
    images = torch.tensor((pixels / 255 - usual.image_mean) / usual.image_std).float()
    with torch.no_grad():
        expected = reference(images.permute(0, 3, 1, 2)).last_hidden_state.numpy()
    assert main(["convert", name, "--out", str(tmp_path / "out")]) == 0
    module, params = audd_jax.pretrained(tmp_path / "out")
    ours = jax.jit(module.apply)({"params": params}, module.architecture.normalise(pixels))
    assert relative_error(ours, expected) < 1e-4
