import tarfile

import pandas as pd
import pytest

from audd_jax.training.run import train
from data_pipelines.importers.manifest import list_frames
from data_pipelines.preparation.prepare import prepare
from tests import needs
from tests.tiny import tiny_marl


@pytest.fixture(scope="session")
def rig(face_models, tmp_path_factory):
    """A folder with `lab`: six frames of each rig subject, raw and prepared with landmarks."""
    folder = tmp_path_factory.mktemp("rig")
    with tarfile.open(needs.shared("rig/lab.tar.gz")) as archive:
        archive.extractall(folder / "raw", filter="data")
    manifest = next(folder.rglob("labels.csv"))
    pd.read_csv(manifest).groupby("subject").head(6).to_csv(manifest, index=False)
    prepare(list_frames(manifest), folder, "lab")
    return folder


@pytest.fixture(scope="session")
def marl_run(rig, tmp_path_factory):
    workdir = tmp_path_factory.mktemp("marl_run")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("audd_jax.workdir.saver.KEPT", 10)
        train(tiny_marl(data_dir=rig), workdir)
    return workdir
