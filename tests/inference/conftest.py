from dataclasses import replace

import jax
import numpy as np
import pandas as pd
import pytest

import audd_jax
from audd_jax.cli.main import main
from audd_jax.settings.loading import build_detector, override
from audd_jax.thresholds import Thresholds
from audd_jax.workdir.exported import open_model, write_exported
from data_pipelines.faces.geometry import ALIGNMENT

THRESHOLDS = (0.1, 0.3, 0.5, 0.7, 0.9)


@pytest.fixture(scope="session")
def model(tiny_run):
    """The tiny model for whole frames, shaken so that its answers depend on the face."""
    trained, rng = open_model(tiny_run), np.random.default_rng(0)

    def shaken(path, tensor):
        noise = 0.3 * (path[-1].key == "kernel" and tensor.ndim == 2)
        return np.asarray(tensor) + noise * rng.standard_normal(tensor.shape, np.float32)

    # The drawn people differ in their tints, which per-image standardisation would remove.
    config = override(trained.record.config, {"model.levelled": False})
    return replace(
        trained,
        record=replace(trained.record, config=config, alignment=ALIGNMENT),
        detector=build_detector(config),
        params=jax.tree.map_with_path(shaken, trained.params),
        thresholds=Thresholds(THRESHOLDS),
    )


@pytest.fixture(scope="session")
def model_folder(model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    write_exported(model, folder)
    return folder


@pytest.fixture(scope="session")
def predictor(model_folder, face_models):
    return audd_jax.load(model_folder)


@pytest.fixture
def predict(model_folder, face_models, tmp_path, monkeypatch):
    """Run `audd predict` in `tmp_path`, check its exit status, and read its CSV."""
    monkeypatch.chdir(tmp_path)

    def run(*words, status=0, model=model_folder):
        assert main(["predict", str(model), "--out=aus.csv", *map(str, words)]) == status
        return pd.read_csv("aus.csv") if (tmp_path / "aus.csv").exists() else None

    return run
