"""Whole runs of the tiny model: what they write, and what must not change their result."""

import json
import shutil
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score

from audd_jax.cli.main import main
from audd_jax.evaluation.evaluate import evaluate
from audd_jax.training.run import train
from audd_jax.training.validation import Validation
from audd_jax.workdir.checkpoints import saved_steps
from audd_jax.workdir.collapse import Collapsed
from audd_jax.workdir.logs import read_metrics
from audd_jax.workdir.record import claimed
from audd_jax.workdir.saver import Saver
from audd_jax.workdir.trained_model import restore_model
from data_pipelines.errors import UserError
from tests import processes
from tests.tiny import TINY, cut_back, parameters, prepared_with, tiny_config


def losses(workdir):
    return [(row["step"], row["loss"]) for row in read_metrics(workdir)]


def test_a_workdir_holds_config_logs_and_the_last_two_checkpoints(tiny_run):
    assert json.loads((tiny_run / "config.json").read_text())["aus"] == [1, 2, 4, 6, 12]
    assert sorted(path.name for path in (tiny_run / "checkpoints").glob("[0-9]*")) == ["10", "8"]
    assert next((tiny_run / "tensorboard").glob("events.out.tfevents.*")).stat().st_size > 1000
    rows = read_metrics(tiny_run)
    assert [row["step"] for row in rows] == [2, 4, 6, 8, 10]
    assert ["token_domain_loss" in row for row in rows] == [False, False, True, True, True]
    last = rows[-1]
    parts = last["au_loss"] + last["channel_domain_loss"] + last["token_domain_loss"]
    assert last["loss"] == pytest.approx(parts, rel=1e-5)


def test_resumed_equals_uninterrupted_even_if_the_data_moved(tiny_run, data_dir, tmp_path):
    workdir = cut_back(tiny_run, tmp_path, 8)
    assert (parameters(workdir) != parameters(tiny_run)).any()
    train(tiny_config(data_dir=shutil.copytree(data_dir, tmp_path / "moved")), workdir)
    np.testing.assert_array_equal(parameters(workdir), parameters(tiny_run))
    assert losses(workdir) == losses(tiny_run)


@pytest.mark.slow
def test_one_device_with_accumulation_equals_four(tiny_run, data_dir, tmp_path):
    assert jax.device_count() == 4
    workdir = cut_back(tiny_run, tmp_path, 8)
    before = parameters(workdir)
    settings = TINY | {
        "source": "left",
        "target": "right",
        "data_dir": data_dir,
        "micro_batches": 3,  # which 8 images do not fill
    }
    processes.train(workdir, settings, devices=1).succeeds()
    on_one, on_four = parameters(workdir) - before, parameters(tiny_run) - before
    assert np.linalg.norm(on_one - on_four) < 0.01 * np.linalg.norm(on_four)
    np.testing.assert_allclose(losses(workdir), losses(tiny_run), rtol=1e-5)


@pytest.mark.slow
def test_target_labels_never_reach_training(tiny_run, data_dir, manifests, tmp_path):
    def spoil(table):
        aus = table.filter(like="AU").columns
        table[aus] = 1 - table[aus].astype(float)
        table.loc[::3, aus] = np.nan

    shutil.copytree(data_dir / "left", tmp_path / "left")
    prepared_with(spoil, manifests["right"], tmp_path, "right")
    train(tiny_config(data_dir=tmp_path), tmp_path / "run")
    np.testing.assert_array_equal(parameters(tmp_path / "run"), parameters(tiny_run))


def test_evaluation_scores_each_known_label_once(tiny_run, manifests, tmp_path, capsys):
    def blank(table):
        table["AU01"] = table["AU01"].mask(table.index % 2 == 0)

    workdir = Path(shutil.copytree(tiny_run, tmp_path / "run"))
    table = prepared_with(blank, manifests["right"], tmp_path, "right")
    assert main(["eval", f"--workdir={workdir}", f"--data-dir={tmp_path}"]) == 0
    assert "always present" in capsys.readouterr().out
    result = json.loads((workdir / "eval" / "right-test.json").read_text())
    scored = pd.read_csv(workdir / "eval" / "right-test.csv")
    truth = table[table["split"] == "test"].reset_index()
    assert list(scored["sequence"]) == list(truth["path"])  # 30 frames, on 4 devices
    for au, f1 in result["f1"].items():
        known = truth[au].notna()
        said = scored.loc[known, au] >= 0.5
        assert f1 == pytest.approx(100 * f1_score(truth.loc[known, au], said, zero_division=0))
        trivial = f1_score(truth.loc[known, au], said | True)
        assert result["always_present_f1"][au] == pytest.approx(100 * trivial)


def test_a_resume_that_would_change_the_result_is_refused(tiny_run, data_dir, manifests, tmp_path):
    def relabel(table):
        table.loc[0, "AU01"] = 1 - table.loc[0, "AU01"]

    workdir = cut_back(tiny_run, tmp_path, 8)
    stored = (workdir / "config.json").read_bytes()
    with pytest.raises(UserError, match=r"audd.reversal was 0.03 and is now 0.5"):
        train(tiny_config(data_dir=data_dir, **{"audd.reversal": 0.5}), workdir)
    shutil.copytree(data_dir / "right", tmp_path / "right")
    prepared_with(relabel, manifests["left"], tmp_path, "left")
    with pytest.raises(UserError, match=r"labels of the labelled data \(left\) changed"):
        train(tiny_config(data_dir=tmp_path), workdir)
    assert (workdir / "config.json").read_bytes() == stored


def test_a_collapse_is_announced_by_training_and_by_evaluation(data_dir, tmp_path, capsys):
    wrecking = {"optimiser.learning_rate": 0.3, "method": "source"}
    train(tiny_config(data_dir=data_dir, **wrecking), tmp_path)
    assert "WARNING: Training collapsed" in capsys.readouterr().err
    assert "collapsed" in evaluate(tmp_path)["collapse"]


def validating_as(monkeypatch, history):
    scores = iter(history)
    row = lambda *_: {"validation_f1": next(scores), "always_present_f1": 30.0}  # noqa: E731
    monkeypatch.setattr(Validation, "scores", row)


def test_a_collapsed_run_stops_and_its_healthy_model_carries_the_warning(
    data_dir, tmp_path, monkeypatch, capsys
):
    run, config = (
        tmp_path / "run",
        tiny_config(data_dir=data_dir, method="source", checkpoint_every=1),
    )
    validating_as(monkeypatch, [60, 80, 20, 20])
    with pytest.raises(Collapsed, match=r"Stopped at step 4.*of step 2, is kept"):
        train(config, run)
    assert saved_steps(run) == [2, 1]
    assert main(["export", str(run), f"--out={tmp_path / 'model'}"]) == 0
    assert "before a collapse" in (tmp_path / "model" / "README.md").read_text()
    for model in (run, tmp_path / "model"):
        assert "fell from 80.0 at step 2" in evaluate(model, "right", None, data_dir)["collapse"]


def test_a_run_that_stumbles_once_goes_on(data_dir, tmp_path, monkeypatch):
    validating_as(monkeypatch, [80, 20, 80])
    train(tiny_config(data_dir=data_dir, method="source"), tmp_path)
    assert saved_steps(tmp_path) == [10, 4]
    assert restore_model(tmp_path).warning is None


def test_saves_on_the_way_out_never_displace_the_last_validated_checkpoint(tmp_path):
    with Saver(tmp_path, 0) as saver:
        for step in range(1, 6):
            saver.save(step, {"params": {"x": np.zeros(1)}}, validated=step <= 2)
        assert saver.go_back_to_validated() == 2
    assert saved_steps(tmp_path) == [2]


def test_choosing_by_target_validation_keeps_that_checkpoint_and_says_so(
    data_dir, tmp_path, capsys
):
    choosing = {"select_by": "target_validation", "checkpoint_every": 2, "method": "source"}
    train(tiny_config(data_dir=data_dir, **choosing), tmp_path)
    best = max(row["selection_f1"] for row in read_metrics(tmp_path))
    assert evaluate(tmp_path, split="val")["mean_f1"] == pytest.approx(best)
    main(["eval", f"--workdir={tmp_path}"])
    assert "validation labels" in capsys.readouterr().out


def test_other_peoples_folders_and_busy_workdirs_are_left_alone(data_dir, tmp_path):
    with claimed(tmp_path), pytest.raises(UserError, match="Another run"):
        train(tiny_config(data_dir=data_dir), tmp_path)
    (tmp_path / "config.json").write_text("mine")
    with pytest.raises(UserError, match="holds files but no run"):
        train(tiny_config(data_dir=data_dir), tmp_path)
    assert (tmp_path / "config.json").read_text() == "mine"
