import jax
import numpy as np
import pytest
from scipy.ndimage import map_coordinates

import audd_jax
from audd_jax.cli.main import main
from audd_jax.methods.marl.centres import RULES, au_centres
from audd_jax.methods.marl.networks import crop_regions
from audd_jax.methods.marl.vgg import VGG19
from audd_jax.ops.numerics import Numerics
from audd_jax.training.augmentation import crop_and_flip, follow_crop_and_flip
from data_pipelines.batches import read_landmarks
from data_pipelines.storage.dataset import open_dataset
from tests import needs


def test_centres_lie_in_order_down_the_face_and_either_side_of_its_middle(rig):
    dataset = open_dataset(rig, "lab")
    landmarks = read_landmarks(dataset, np.arange(len(dataset.frames)))
    centres = dict(zip(RULES, np.median(au_centres(landmarks, list(RULES)), axis=0), strict=True))
    heights = [centres[au][:, 1].mean() for au in (1, 4, 7, 9, 6, 10, 17)]
    assert heights == sorted(heights)
    assert centres[2][0, 0] < centres[4][0, 0] < centres[1][0, 0]
    for au, (first, second) in centres.items():
        assert (first[0] + second[0]) / 2 == pytest.approx(128, abs=5)
        assert first[0] < second[0] if RULES[au].sideways else first[1] < second[1]


def test_centres_stay_on_their_pixels_and_on_their_side_through_crop_and_flip():
    aus, centres = (12, 24), np.float32([[[5, 9], [13, 8]], [[9, 11], [10, 14]]]) + 0.5
    landmarks = np.zeros((468, 2), np.float32)
    landmarks[[61, 291, 0, 17]], landmarks[[133, 362], 0] = centres.reshape(4, 2), (8, 12)
    framed = np.zeros((20, 20, 3), np.uint8)
    for mark, (x, y) in enumerate(centres.reshape(4, 2).astype(int), 1):
        framed[y, x] = mark
    keys = jax.random.split(jax.random.key(0), 30)
    images = jax.vmap(lambda key: crop_and_flip(framed, 16, key=key))(keys)
    moved = jax.vmap(lambda key: follow_crop_and_flip(landmarks, 20, 16, key=key))(keys)
    moved = au_centres(moved, aus)
    found = {
        tuple(image[y, x, 0] for x, y in points.reshape(4, 2).astype(int))
        for image, points in zip(np.asarray(images), np.asarray(moved), strict=True)
    }
    assert found == {(1, 2, 3, 4), (2, 1, 3, 4)}
    assert (moved[:, 0, 0, 0] < moved[:, 0, 1, 0]).all()


def test_a_region_is_the_map_interpolated_round_its_centre():
    rng = np.random.default_rng(0)
    maps, centres = np.float32(rng.normal(size=(1, 14, 14, 1))), rng.uniform(0, 224, (1, 3, 2, 2))
    regions = crop_regions(maps, centres, VGG19, Numerics())
    for region, (x, y) in zip(regions[0], centres.reshape(6, 2) / 16 - 0.5, strict=True):
        grid = np.meshgrid(y + np.arange(6) - 2.5, x + np.arange(6) - 2.5, indexing="ij")
        expected = map_coordinates(maps[0, ..., 0], grid, order=1, mode="grid-constant")
        np.testing.assert_allclose(region[..., 0], expected, atol=1e-5)


def test_converted_vgg19_equals_timms(tmp_path):
    timm, torch = needs.module("timm"), needs.module("torch")
    from safetensors.torch import save_file
    from timm.models.vgg import VGG, cfgs

    from tests.reference.agreement import randomise

    torch.manual_seed(0)
    reference = VGG(cfgs["vgg19"], mlp_ratio=0.01).eval()  # its classifier is 500 MB, and unused
    randomise(reference)
    save_file(reference.state_dict(), tmp_path / "timm.safetensors")
    assert main(["convert", f"{tmp_path}/timm.safetensors", f"--out={tmp_path}/out"]) == 0
    pixels = np.random.default_rng(0).integers(256, size=(1, 64, 64, 3))
    usual = timm.get_pretrained_cfg("vgg19.tv_in1k")
    images = torch.tensor((pixels / 255 - usual.mean) / usual.std).float().permute(0, 3, 1, 2)
    with torch.no_grad():
        expected = reference.features[:28](images).permute(0, 2, 3, 1).numpy()
    module, params = audd_jax.pretrained(tmp_path / "out")
    ours = jax.jit(module.apply)({"params": params}, module.architecture.normalise(pixels))
    assert module.architecture.cells == 14
    assert np.abs(ours - expected).max() < 1e-4 * np.abs(expected).max()
