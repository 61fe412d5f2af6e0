"""Half-finished runs and an export as commit ae18007 wrote them: they answer and resume alike.

The archive has drawn faces with made-up landmarks, each run's command, and the weights with which
that commit finished it.
"""

import json
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
from flax.traverse_util import flatten_dict

import audd_jax
from audd_jax.cli.main import main
from audd_jax.workdir.trained_model import restore_model
from tests.tiny import flattened

RUNS = ["audd", "plus", "marl-stage1", "marl-stage2"]


@pytest.fixture
def released(tmp_path):
    with tarfile.open(Path(__file__).with_name("ae18007.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


def stored_results(workdir):
    (path,) = workdir.glob("eval/*.json")
    return json.loads(path.read_text()), pd.read_csv(path.with_suffix(".csv"))


def resume(released, run, *more):
    words = json.loads((released / "commands.json").read_text())[run]["words"]
    places = f"--workdir={released / run}", f"--config.data_dir={released / 'data'}"
    return main(["train", *words, *places, *more])


@pytest.mark.parametrize("run", RUNS)
def test_a_run_gives_the_answers_that_it_gave(released, run):
    then, frames_then = stored_results(released / run)
    assert main(["eval", f"--workdir={released / run}", f"--data-dir={released / 'data'}"]) == 0
    now, frames_now = stored_results(released / run)
    pd.testing.assert_frame_equal(frames_now, frames_then, atol=1e-5)
    for key in ("f1", "step", "thresholds", "thresholds_are", "calibrated_on"):
        assert now[key] == then[key]


def test_the_export_equals_its_run(released):
    export, run = audd_jax.load(released / "model"), audd_jax.load(released / "plus")
    crops = np.random.default_rng(0).integers(256, size=(2, 36, 36, 3))
    np.testing.assert_array_equal(export.apply(export.params, crops), run.apply(run.params, crops))
    assert export.thresholds == run.thresholds


@pytest.mark.parametrize("run", RUNS)
@pytest.mark.slow
def test_the_same_command_resumes_to_the_same_weights(released, run, monkeypatch):
    monkeypatch.setattr("audd_jax.workdir.saver.KEPT", 10)
    (released / run / "calibration.json").unlink(missing_ok=True)  # it is for the stored step
    before = flattened(flatten_dict(restore_model(released / run).params, sep="/"))
    assert resume(released, run) == 0
    last = json.loads((released / "commands.json").read_text())[run]["finished_step"]
    for later in (released / run).glob("checkpoints/[0-9]*"):
        if int(later.name) > last:  # a second stage draws its classifier afresh
            later.rename(released / f"later-{later.name}")
    now = flattened(flatten_dict(restore_model(released / run).params, sep="/"))
    then = flattened(safetensors.numpy.load_file(released / "finished" / f"{run}.safetensors"))
    assert np.linalg.norm(now - then) <= 0.01 * np.linalg.norm(then - before)
