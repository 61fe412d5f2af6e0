"""`audd export`, and opening what it wrote."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace

import huggingface_hub
import jax
import numpy as np
import pytest

from audd_jax.cli.main import main
from audd_jax.inference.export import model_card
from audd_jax.settings.loading import override
from audd_jax.workdir.exported import open_model, summary
from data_pipelines.errors import UserError
from tests import needs
from tests.data.numbered_frames import face


@pytest.fixture
def hub(monkeypatch, model_folder, tmp_path):
    """The requests made to a stand-in for the hub, which holds `lab/model`."""
    requests = []

    def download(repository, allow_patterns):
        requests.append(repository)
        if repository != "lab/model":
            raise ConnectionError
        (tmp_path / "cache").mkdir()
        for name in allow_patterns:
            shutil.copy(model_folder / name, tmp_path / "cache")
        return tmp_path / "cache"

    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    monkeypatch.chdir(tmp_path)
    return requests


def test_an_export_is_the_same_model_and_tells_no_secret(tiny_run, data_dir, tmp_path):
    assert main(["export", str(tiny_run), "--out", str(tmp_path / "out")]) == 0
    original, copy = open_model(tiny_run), open_model(tmp_path / "out")
    assert jax.tree.all(jax.tree.map(np.array_equal, original.params, copy.params))
    assert (copy.detector, copy.thresholds) == (original.detector, original.thresholds)
    assert summary(copy) == summary(original)
    files = {path.name: path for path in (tmp_path / "out").iterdir()}
    assert set(files) == {"README.md", "config.json", "model.safetensors"}
    text = files["README.md"].read_text() + files["config.json"].read_text()
    assert "| left | With labels | 24 | 72 |" in text and "| right | Without labels |" in text
    assert data_dir.parent.name not in text
    assert not any(who in text for who in original.record.data["labelled"]["subjects"])
    assert main(["export", str(tiny_run), "--out", str(tmp_path / "out")]) == 1


def test_paths_are_withheld_and_names_stay_text(model):
    paths = {"pretrained": "secret.safetensors", "init_from": "secret", "source": "/secret/a"}
    used = model.record.data["labelled"] | {"dataset": "/secret/<b>|[x](y)\n# z"}
    record = replace(
        model.record, config=override(model.record.config, paths), data={"labelled": used}
    )
    description = summary(replace(model, record=record))
    assert "secret" not in json.dumps(description)
    card = model_card(description, onnx=False)
    assert "| &#60;b&#62;&#124;&#91;x&#93;&#40;y&#41;&#10;&#35; z |" in card


def test_a_hub_name_is_downloaded(hub, model):
    assert open_model("lab/model").thresholds == model.thresholds
    with pytest.raises(UserError, match="could not be fetched"):
        open_model("lab/other")
    assert hub == ["lab/model", "lab/other"]


@pytest.mark.parametrize("name", ["typo", "./a/b", "a/b/c", "/a/b", "runs/typo", "here/typo", "a/"])
def test_a_mistyped_path_is_not_sent_to_the_hub(name, hub, tmp_path):
    (tmp_path / "here").mkdir()
    with pytest.raises(UserError, match="No model at"):
        open_model(name)
    assert hub == []


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("config.json", b'_version": ', b'_version": 9', "Upgrade"),
        ("config.json", b"audd_export_version", b"other", "not made by"),
        ("config.json", b'width": 16', b'width": 32', "does not fit"),
        ("config.json", b"  0.1,", b"", "thresholds"),
        ("config.json", b"{", b"[", "damaged"),
        ("model.safetensors", b"F32", b"", "damaged"),
    ],
)
def test_a_damaged_export_is_refused(file, old, new, message, model_folder, tmp_path):
    copy = shutil.copytree(model_folder, tmp_path / "copy")
    (copy / file).write_bytes((copy / file).read_bytes().replace(old, new))
    with pytest.raises(UserError, match=message):
        open_model(copy)


@pytest.mark.slow
def test_onnxruntime_gives_the_same_probabilities(model_folder, predictor, tmp_path):
    onnxruntime = needs.module("onnxruntime")
    # In a process of its own, since jax2onnx patches JAX.
    program = "import sys; from audd_jax.cli.main import main; sys.exit(main())"
    words = ["export", model_folder, "--onnx", "--out", tmp_path / "out"]
    done = subprocess.run([sys.executable, "-c", program, *words], capture_output=True, text=True)
    assert done.returncode == 0 and "Traceback" not in done.stderr, done.stderr
    path = tmp_path / "out/model.onnx"
    crops = np.stack([face(), face()[::-1], 255 - face()])
    session = onnxruntime.InferenceSession(path)
    [scores] = session.run(["probabilities"], {"crops": crops})
    assert session.run(["probabilities"], {"crops": crops[:0]})[0].shape == (0, 5)
    tags = session.get_modelmeta().custom_metadata_map
    assert json.loads(tags["aus"]) == ["AU01", "AU02", "AU04", "AU06", "AU12"]
    assert json.loads(tags["thresholds"]) == [0.1, 0.3, 0.5, 0.7, 0.9]
    expected = np.asarray(jax.jit(predictor.apply)(predictor.params, crops))
    assert scores == pytest.approx(expected, abs=1e-5)
    assert b".py" not in path.read_bytes()


def test_without_the_extra_nothing_is_written(model_folder, tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "jax2onnx", None)
    assert main(["export", str(model_folder), "--onnx", "--out", str(tmp_path / "out")]) == 1
    assert ".[onnx]" in capsys.readouterr().err and not any(tmp_path.iterdir())
