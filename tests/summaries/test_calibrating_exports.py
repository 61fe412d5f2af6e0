"""`audd calibrate --out`, which leaves the model as it is and writes a new one."""

import json
from pathlib import Path

import numpy as np
import pytest

from audd_jax.thresholds import read_calibration
from audd_jax.workdir.exported import open_model
from tests.tiny import flattened


@pytest.fixture
def calibrate(audd, tiny_run, data_dir):
    audd("export", tiny_run, "--out=shared")
    return lambda *words, **options: audd("calibrate", *words, "--data-dir", data_dir, **options)


def test_an_export_gets_the_thresholds_that_its_run_would(calibrate, tiny_run):
    options = "--dataset=right", "--split", "train", "val"
    calibrate("shared", *options, "--out=from_export")
    calibrate(tiny_run, *options, "--out=from_run")
    old, new, from_run = map(open_model, ("shared", "from_export", "from_run"))
    assert old.thresholds.values != new.thresholds.values == from_run.thresholds.values
    assert (old.thresholds.origin, new.thresholds.origin) == ("fixed", "calibrated")
    assert np.array_equal(flattened(old.params), flattened(new.params))
    assert read_calibration(tiny_run) is None
    used = json.loads(Path("from_export/config.json").read_text())["data"]["calibration"]
    assert used["dataset"] == "right" and used.keys() == {"dataset", "subject_count", "frames"}
    assert "to choose thresholds" in Path("from_export/README.md").read_text()


def test_what_would_inflate_a_later_result_or_lose_a_model_is_refused(calibrate):
    for words, message in [
        ("--dataset=right", "name a folder for the calibrated model"),
        ("--out=new", "with --dataset=NAME"),
        ("--dataset=right --out=shared", "exists already"),
        ("--dataset=right --split=all --out=new", "holds test subjects of right"),
        ("--dataset=left --split=train --out=new", "was trained on left"),
    ]:
        assert message in calibrate("shared", *words.split(), fails=True)
    assert not Path("new").exists()
