"""The paper's configs and studies, end to end on miniatures of its datasets."""

import json
import math

import pandas as pd
import pytest

from audd_jax.cli.main import main
from audd_jax.methods.audd import Audd
from audd_jax.models.architecture import BASE
from audd_jax.settings.defaults import defaults
from audd_jax.settings.loading import SHIPPED, flatten, load_config, override
from audd_jax.studies.grid import load_study
from audd_jax.training.checks import check_data
from audd_jax.training.run import plan_run
from audd_jax.training.trainer import Trainer
from tests.data import miniatures
from tests.tiny import tiny_flags

CONFIGS = sorted(path.stem for path in SHIPPED.glob("*_to_*.py"))


@pytest.fixture(scope="module")
def flags(face_models, tmp_path_factory):
    folder = tmp_path_factory.mktemp("miniatures")
    for kind in ("bp4d", "bp4d_plus", "disfa", "gft"):
        raw = getattr(miniatures, kind)(folder / "raw" / kind).folder
        assert main(["prepare", kind, str(raw), "--data-dir", str(folder)]) == 0
    return tiny_flags(data_dir=folder, steps=1, batch_size=4, seed=0, **{"model.image_size": 32})


def test_the_eight_configs_differ_from_the_papers_settings_only_in_their_data():
    assert len(CONFIGS) == 8
    for name in CONFIGS:
        config = load_config(name)
        changed = dict(flatten(config).items() - flatten(defaults()).items())
        assert changed.keys() == {"source", "target", "aus"}
        assert name == f"{config.source}_to_{config.target}"
        assert len(config.aus) == (5 if "disfa" in name else 10)


@pytest.mark.slow
@pytest.mark.parametrize("name", CONFIGS)
def test_each_of_the_eight_is_planned_as_the_papers_audd(flags, name):
    data_dir = next(flag for flag in flags if "data_dir" in flag).partition("=")[2]
    record, protocol, _ = plan_run(override(load_config(name), {"data_dir": data_dir}))
    trainer = Trainer(record.config)
    check_data(trainer, protocol)
    assert trainer.detector.architecture == BASE and isinstance(trainer.phases[-1], Audd)
    assert record.config.steps == math.ceil(50 * len(protocol.labelled) / 36)
    assert f"{protocol.labelled.dataset.name}_to_{protocol.unlabelled.dataset.name}" == name
    assert protocol.test.dataset is protocol.unlabelled.dataset


@pytest.mark.slow
def test_the_papers_trunk_optimiser_and_method_go_through_a_study(flags, tmp_path):
    grid = '[[grid]]\nconfig = "disfa_to_bp4d"\nmethod = ["source", "audd"]'
    (tmp_path / "two.toml").write_text(grid)
    papers = [flag for flag in flags if "trunk" not in flag]
    assert main(["study", str(tmp_path / "two.toml"), "--out", str(tmp_path), *papers]) == 0
    rows = pd.read_csv(tmp_path / "tables" / "two.csv").query("au == 'mean'")
    assert list(rows["method"][:4]) == ["source", "source (paper)", "audd", "audd (paper)"]
    results = [json.loads(path.read_text()) for path in tmp_path.glob("runs/*/eval/*.json")]
    assert {result["stored_split"] for result in results} == {"part1"}
    assert all(result["unscored_frames"] for result in results)


def test_the_shipped_tables_cover_the_eight_configs():
    tables = [load_study(f"table{number}", {}) for number in (2, 3, 4, 5)]
    assert sorted({run.origin for study in tables for run in study.runs}) == CONFIGS
    assert sorted({run.origin for run in load_study("table6", {}).runs}) == CONFIGS
