"""`audd_plus` and `audd calibrate`, from training to the exported model."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score

import audd_jax
from audd_jax.cli.main import main
from audd_jax.evaluation.evaluate import evaluate
from audd_jax.training.run import train
from audd_jax.workdir.trained_model import restore_model
from tests.tiny import cut_back, parameters, prepared_with, tiny_config

# Long enough to learn an AU of the drawn faces.
PLUS = {"method": "audd_plus", "steps": 160, "checkpoint_every": 110, "log_every": 20}
PLUS |= {"model.image_size": 32, "estimate_thresholds": True}
PLUS |= {"optimiser.name": "muon", "optimiser.learning_rate": 3e-3}


@pytest.fixture(scope="module")
def plus_run(data_dir, tmp_path_factory):
    workdir = tmp_path_factory.mktemp("plus")
    train(tiny_config(data_dir=data_dir, **PLUS), workdir)
    return workdir


@pytest.fixture
def copy(plus_run, tmp_path):
    return Path(shutil.copytree(plus_run, tmp_path / "run"))


def test_resuming_with_other_target_labels_changes_nothing(plus_run, manifests, data_dir, tmp_path):
    def invert(table):
        aus = table.filter(like="AU").columns
        table[aus] = 1 - table[aus]

    shutil.copytree(data_dir / "left", tmp_path / "left")
    prepared_with(invert, manifests["right"], tmp_path, "right")
    workdir = cut_back(plus_run, tmp_path, 110)
    earlier = restore_model(workdir).thresholds
    train(tiny_config(data_dir=tmp_path, **PLUS), workdir)
    np.testing.assert_array_equal(parameters(workdir), parameters(plus_run))
    assert earlier != restore_model(workdir).thresholds == restore_model(plus_run).thresholds


def assert_used_everywhere(workdir, origin):
    result, thresholds = evaluate(workdir), restore_model(workdir).thresholds.values
    assert (result["thresholds_are"], tuple(result["thresholds"].values())) == (origin, thresholds)
    frames = pd.read_csv(workdir / "eval" / "right-test.csv")
    for au, threshold in result["thresholds"].items():
        expected = f1_score(frames[f"{au}_label"], frames[au] >= threshold, zero_division=0)
        assert result["f1"][au] == pytest.approx(100 * expected)
    assert main(["export", str(workdir), "--out", str(workdir.parent / "model")]) == 0
    assert audd_jax.load(workdir).thresholds == thresholds
    assert audd_jax.load(workdir.parent / "model").thresholds == thresholds


def test_estimated_thresholds_reach_eval_predict_and_export(copy):
    assert set(restore_model(copy).thresholds.values) != {0.5}
    assert_used_everywhere(copy, "estimated")


def test_calibrated_thresholds_replace_them_and_results_say_so(copy, capsys):
    before = restore_model(copy).thresholds
    assert main(["calibrate", str(copy), "--split", "train", "val"]) == 0
    assert restore_model(copy).thresholds != before
    assert_used_everywhere(copy, "calibrated")
    assert "to choose thresholds" in (copy.parent / "model" / "README.md").read_text()
    assert "s01" not in (copy.parent / "model" / "config.json").read_text()
    assert main(["eval", f"--workdir={copy}"]) == 0
    assert "chosen with the labels of" in capsys.readouterr().out

    assert main(["eval", f"--workdir={copy}", "--split=val"]) == 1
    assert "both the calibration and the test data" in capsys.readouterr().err
    assert main(["calibrate", str(copy), "--split", "train"]) == 1
    assert "--overwrite" in capsys.readouterr().err
    (copy / "calibration.json").unlink()
    assert restore_model(copy).thresholds == before


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["--split=val"], "No AU is present in 10"),
        (["--split=part1"], "no labelled part1 frames"),
        (["--dataset=left", "--split=train"], "trained on the labels of subject"),
    ],
)
def test_calibrating_on_unfit_frames_is_refused(copy, capsys, words, complaint):
    assert main(["calibrate", str(copy), *words]) == 1
    assert complaint in capsys.readouterr().err
    assert not (copy / "calibration.json").exists()


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"step": 100}, "is for step 100"),
        ({"thresholds": {"AU01": 7}}, "is damaged"),
        ({"format_version": 2}, "later release"),
    ],
)
def test_a_calibration_that_does_not_fit_is_never_used(copy, capsys, change, complaint):
    assert main(["calibrate", str(copy), "--split=train"]) == 0
    path = copy / "calibration.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    assert main(["eval", f"--workdir={copy}"]) == 1
    assert complaint in capsys.readouterr().err
