"""Models in 8 bits, against the Flax models that they are made from."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest

import audd_jax
from audd_jax import UserError, builtin
from audd_jax.cli.main import main
from audd_jax.inference.lowering import Unsupported, lower
from audd_jax.models.parameters import parameter_shapes
from audd_jax.models.preprocessing import probabilities
from audd_jax.ops import Numerics
from audd_jax.workdir.exported import open_model, write_exported
from audd_jax.workdir.folders import INT8_FILE
from data_pipelines import onnx_sessions
from data_pipelines.faces.alignment import align
from data_pipelines.faces.finder import FaceFinder
from data_pipelines.media.photos import read_photo
from data_pipelines.onnx_sessions import open_session
from data_pipelines.storage.crops import decode_crop, encode_crop
from tests import needs
from tests.data.numbered_frames import write
from tests.inference.scenes import scene


def in_flax(detector, params, crops):
    return np.asarray(
        jax.jit(partial(probabilities, detector.clone(numerics=Numerics())))(params, crops)
    )


def resized(detector, **changes):
    """Returns another architecture, with random values even in its norms' statistics."""
    detector, rng = (
        detector.clone(architecture=replace(detector.architecture, **changes)),
        np.random.default_rng(0),
    )

    def values(path, shape):
        low = 0.5 if path[-1].key in ("scale", "running_var") else -0.2
        return rng.uniform(low, low + 0.4, shape.shape).astype(np.float32)

    return detector, jax.tree.map_with_path(values, parameter_shapes(detector))


@pytest.mark.parametrize("levelled", [False, True])
def test_the_lowered_graph_is_the_flax_model_at_any_batch_size(levelled, model):
    detector, params = resized(model.detector, levelled=levelled)
    side = detector.architecture.framed_size
    crops = np.stack([scene(("ann", x, x), size=(side, side), side=40) for x in (0, 6, 12)])
    session, expected = (
        open_session(lower(detector, params).SerializeToString()),
        in_flax(detector, params, crops),
    )
    assert np.ptp(expected, axis=0).max() > 1e-3
    for count in (1, 3):
        [scores] = session.run(None, {"crops": crops[:count]})
        assert scores == pytest.approx(expected[:count], abs=1e-5)


def test_another_kind_of_model_is_refused(model):
    with pytest.raises(Unsupported, match="GroupNorm"):
        lower(*resized(model.detector, trunk="resnet50"))


@pytest.fixture(scope="module")
def jpegs(face_models):
    """Real faces, clear and with a band across each part."""
    finder, crops = FaceFinder(), []
    for number, path in enumerate(sorted(needs.shared("london").glob("*/*.jpg"))[::9]):
        crops.append(align(photo := read_photo(path), finder.largest_face(photo)[0].mesh)[0])
        crops[-1][50 * (number % 4) :][: 50 * (number % 4 > 0)] = 90
    return list(map(encode_crop, crops))


@pytest.mark.parametrize("name", ["detector", "visibility"])
def test_the_shipped_8_bit_models_follow_their_flax_weights(name, jpegs, tmp_path):
    folder = shutil.copytree(builtin.DETECTOR.with_name(name), tmp_path / name)
    if name == "visibility":  # only the tests need its float weights
        shutil.copy(Path(__file__).with_name(name) / "model.safetensors", folder)
    model = open_model(folder)
    crops = np.stack([decode_crop(jpeg, model.int8.crop_side) for jpeg in jpegs])
    expected = in_flax(model.detector, model.params, crops)
    apart = np.abs(model.int8.score(crops) - expected)
    assert apart.mean() < 0.005 and apart.max() < 0.15 < 0.9 < np.ptp(expected, axis=0).max()


@pytest.fixture(scope="module")
def export(tiny_run, data_dir, tmp_path_factory):
    folder = tmp_path_factory.mktemp("int8") / "model"
    words = ["export", str(tiny_run), "--int8=left", f"--data-dir={data_dir}", f"--out={folder}"]
    assert main(words) == 0
    return folder


def test_an_export_runs_in_8_bits_unless_told_otherwise(export, manifests):
    photos = sorted(manifests["right"].parent.glob("*.bmp"))[::10]
    small, full = audd_jax.load(export), audd_jax.load(export, "float32")
    ours, theirs = (each(photos, aligned=True)[list(each.aus)] for each in (small, full))
    assert 0 < np.abs(ours - theirs).max(axis=None) < 0.02
    assert [each.describe()["precision"] for each in (small, full)] == ["int8", "float32"]
    assert jax.tree.all(jax.tree.map(np.array_equal, small.params, full.params))


def test_a_copy_of_an_export_keeps_its_8_bits(export, tmp_path):
    write_exported(open_model(export), tmp_path)
    assert (tmp_path / INT8_FILE).read_bytes() == (export / INT8_FILE).read_bytes()


@pytest.mark.parametrize("content", [b"", b"<html>", (builtin.VISIBILITY / INT8_FILE)])
def test_a_damaged_or_foreign_8_bit_file_is_refused(content, export, tmp_path):
    copy = shutil.copytree(export, tmp_path / "copy")
    (copy / INT8_FILE).write_bytes(content.read_bytes() if isinstance(content, Path) else content)
    with pytest.raises(UserError, match=r"damaged.*int8\.onnx"):
        audd_jax.load(copy)


def test_what_has_no_8_bits_or_no_fitting_data_says_so(model_folder, data_dir, tmp_path, capsys):
    with pytest.raises(UserError, match="--int8"):
        audd_jax.load(model_folder, "int8")
    words = [str(model_folder), "--int8=left", f"--data-dir={data_dir}", f"--out={tmp_path}/out"]
    assert main(["export", *words]) == 1
    assert "not aligned as" in capsys.readouterr().err and not any(tmp_path.iterdir())


def test_the_shipped_model_needs_no_jax_and_leaves_nothing_behind(face_models, tmp_path):
    """Left to itself, ONNX Runtime would keep an ID and its unsent reports in the home folder."""
    program = (
        "import sys; from audd_jax.cli.main import main; main();"
        "print(sorted({'jax', 'scipy', 'matplotlib', 'pandas'} & set(sys.modules)))"
    )
    (home := tmp_path / "home").mkdir()
    kept = {key: os.environ[key] for key in ("AUDD_FACE_MODELS", "PYTHONPATH") if key in os.environ}
    words = ["predict", "builtin", write(tmp_path / "a.png", scene(("ann", 20, 40))), "--out=a.csv"]
    done = subprocess.run(
        [sys.executable, "-c", program, *words],
        cwd=tmp_path,
        env=kept | {"HOME": str(home)},
        capture_output=True,
        text=True,
    )
    assert (done.stderr, done.stdout.splitlines()[-1], list(home.iterdir())) == ("", "[]", [])
    assert pd.read_csv(tmp_path / "a.csv")["AU12"].between(0, 1).all()
    assert json.loads((tmp_path / "a.csv.json").read_text())["precision"] == "int8"


def test_the_slower_kernels_are_taken_only_where_the_fast_ones_clip():
    flags = Path("/proc/cpuinfo")
    if not flags.exists() or "avx2" not in flags.read_text():
        pytest.skip("needs an x86 processor under Linux")
    assert onnx_sessions._sums_saturate() == ("vnni" not in flags.read_text())
