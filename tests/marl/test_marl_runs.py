"""Whole MARL runs of a tiny network, and the other commands on their workdirs."""

import shutil

import jax
import numpy as np
import pandas as pd
import pytest

import audd_jax
from audd_jax.cli.main import main
from audd_jax.evaluation import scoring
from audd_jax.evaluation.evaluate import evaluate
from audd_jax.training.run import train
from audd_jax.workdir.logs import read_metrics
from audd_jax.workdir.trained_model import restore_model
from data_pipelines.batches import read_landmarks, read_pixels
from data_pipelines.errors import UserError
from data_pipelines.storage.dataset import open_dataset
from tests import needs, processes
from tests.tiny import TINY_MARL, cut_back, parameters, tiny_marl


def test_one_command_runs_both_stages(marl_run, tmp_path):
    rows = {row["step"]: row for row in read_metrics(marl_run)}
    assert [step for step, row in rows.items() if "meta_test_f1" in row] == [2, 4]
    assert rows[4]["learning_rate"] == pytest.approx(TINY_MARL["marl.outer_rate"])
    first, last = restore_model(cut_back(marl_run, tmp_path, 4)), restore_model(marl_run)
    assert not any(leaf.any() for leaf in jax.tree.leaves(first.params["head"]["relations"]))
    assert all(leaf.any() for leaf in jax.tree.leaves(last.params["head"]["relations"]))

    def likeness(*path):
        before, after = (np.ravel(m.params[path[0]][path[1]]["kernel"]) for m in (first, last))
        return np.corrcoef(before, after)[0, 1]

    assert likeness("backbone", "branches") > 0.9 > 0.3 > likeness("head", "hidden")


@pytest.mark.parametrize("step", [2, 4, 6])
def test_it_resumes_in_either_stage_and_between_them(marl_run, rig, tmp_path, step):
    workdir = cut_back(marl_run, tmp_path, step)
    train(tiny_marl(data_dir=rig), workdir)
    np.testing.assert_array_equal(parameters(workdir), parameters(marl_run))


@pytest.mark.slow
def test_five_tasks_on_two_devices_equal_five_on_four(marl_run, rig, tmp_path):
    first_stage = TINY_MARL | {"data_dir": rig, "model.network": "regions", "steps": 2}
    processes.train(tmp_path, first_stage, config="marl_small", devices=2).succeeds()
    on_two, on_four = (read_metrics(run)[0] for run in (tmp_path, marl_run))
    for figure in ("loss", "meta_test_f1", "validation_f1"):
        assert on_two[figure] == pytest.approx(on_four[figure], rel=1e-5)


def test_tasks_and_meta_tests_never_read_a_test_subject(rig, tmp_path, monkeypatch):
    splits = []

    def noting(dataset, rows, side):
        splits.append(set(dataset.frames["split"].iloc[rows]))
        return read_pixels(dataset, rows, side)

    monkeypatch.setattr(scoring, "read_pixels", noting)
    train(
        tiny_marl(data_dir=rig, steps=2, **{"model.network": "plain", "marl.meta": False}), tmp_path
    )
    assert {frozenset(split) for split in splits} == {frozenset({"train"}), frozenset({"val"})}


@pytest.mark.slow
def test_eval_predict_export_and_onnx_give_the_same_probabilities(marl_run, rig, tmp_path):
    onnxruntime = needs.module("onnxruntime")
    evaluate(marl_run)
    scored = pd.read_csv(marl_run / "eval" / "lab-test.csv").head(3)
    assert main(["export", str(marl_run), f"--out={tmp_path}/model", "--onnx"]) == 0
    predictor, dataset = audd_jax.load(tmp_path / "model"), open_dataset(rig, "lab")
    aus, rows = list(predictor.aus), np.flatnonzero(dataset.frames["split"] == "test")[:3]
    crops, landmarks = read_pixels(dataset, rows, 256), read_landmarks(dataset, rows)

    def off(probabilities):
        return np.abs(np.asarray(probabilities) - scored[aus].to_numpy()).max()

    apply = jax.jit(predictor.apply)
    tolerance = off(apply(predictor.params, crops, landmarks + 40)) / 5
    assert off(apply(predictor.params, crops, landmarks)) < tolerance
    photos = [next(rig.glob(f"raw/*/{path}")) for path in scored["sequence"]]
    assert off(predictor(photos)[aus]) < tolerance
    session = onnxruntime.InferenceSession(tmp_path / "model" / "model.onnx")
    assert off(session.run(None, {"crops": crops, "landmarks": landmarks})[0]) < tolerance
    with pytest.raises(ValueError, match="landmarks"):
        predictor.apply(predictor.params, crops)


@pytest.mark.slow
def test_the_report_has_the_t_sne_by_subject(marl_run, tmp_path):
    assert (
        main(["report", str(marl_run), f"--out={tmp_path}/r.html", f"--figures={tmp_path}/f"]) == 0
    )
    assert {"tsne-subjects.png", "grad-cam.png"} <= {path.name for path in tmp_path.glob("f/*")}


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"marl.query": 15}, "no training subject of lab has that many"),
        ({"source": "left"}, "left has no landmarks"),
        ({"method": "audd", "target": "lab"}, "must be hybrid for method audd"),
        ({"model.network": "hybrid"}, "plain or regions or relations"),
    ],
)
def test_mistakes_are_named(rig, data_dir, tmp_path, changes, expected):
    for dataset in (rig / "lab", data_dir / "left"):
        shutil.copytree(dataset, tmp_path / dataset.name)
    with pytest.raises(UserError, match=expected):
        train(tiny_marl(data_dir=tmp_path, **changes), tmp_path / "run")
