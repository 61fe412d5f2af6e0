"""What a release stored still opens, and still gives the answers that it gave then."""

import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from audd_jax.evaluation.scoring import score_frames
from audd_jax.ops.numerics import choose_numerics
from audd_jax.protocol import select
from audd_jax.settings.loading import override
from audd_jax.training.run import plan_run
from audd_jax.training.trainer import Trainer
from audd_jax.workdir.exported import open_model
from audd_jax.workdir.record import read_record
from data_pipelines.storage.dataset import open_dataset


@pytest.mark.parametrize("release", ["0.1.0"])
def test_a_dataset_a_workdir_and_an_export(release, tmp_path):
    with tarfile.open(Path(__file__).with_name(f"{release}.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    frames = select(
        open_dataset(tmp_path / "data", "drawn"), read_record(tmp_path / "run").config, "test"
    )
    then = pd.read_csv(tmp_path / "run" / "eval" / "drawn-test.csv").filter(regex=r"AU\d+$")
    for folder in ("run", "model"):
        model = open_model(tmp_path / folder)
        detector = model.detector.clone(numerics=choose_numerics("float32"))
        np.testing.assert_allclose(score_frames(detector, model.params, frames), then, atol=1e-5)
    config = override(read_record(tmp_path / "run").config, {"data_dir": tmp_path / "data"})
    assert plan_run(config, tmp_path / "run").record.config.steps == 2
    assert Trainer(config).restored_state(tmp_path / "run").step == 2
