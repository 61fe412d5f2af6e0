"""The paper's configs and studies, end to end on miniatures of its datasets."""

import json

import pandas as pd
import pytest

from audd_jax.cli.main import main
from audd_jax.settings.defaults import defaults
from audd_jax.settings.loading import SHIPPED, flatten, load_config
from audd_jax.studies.grid import load_study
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


def test_all_eight_train_a_step_and_evaluate(flags, tmp_path):
    grid = f"[[grid]]\nconfig = {CONFIGS}\nmethod = 'source'"
    (tmp_path / "eight.toml").write_text(grid)
    assert main(["study", str(tmp_path / "eight.toml"), "--out", str(tmp_path), *flags]) == 0
    rows = pd.read_csv(tmp_path / "tables" / "eight.csv").query("au == 'mean'")
    assert (rows["method"] == "source").sum() == (rows["method"] == "source (paper)").sum() == 8
    results = [json.loads(path.read_text()) for path in tmp_path.glob("runs/*/eval/*.json")]
    assert {result["stored_split"] for result in results} == {"part1", "test"}
    assert any(result["unscored_frames"] for result in results)


def test_the_other_methods_of_the_tables_train_and_evaluate(flags, tmp_path):
    methods = ["dann", "mcd", "dta", "audd", "target"]
    grid = f'[[grid]]\nconfig = "disfa_to_bp4d"\nmethod = {methods}'
    (tmp_path / "others.toml").write_text(grid)
    assert main(["study", str(tmp_path / "others.toml"), "--out", str(tmp_path), *flags]) == 0
    rows = pd.read_csv(tmp_path / "tables" / "others.csv").query(
        "au == 'mean' and origin == 'ours'"
    )
    assert list(rows["method"]) == methods


def test_the_shipped_tables_cover_the_eight_configs():
    tables = [load_study(f"table{number}", {}) for number in (2, 3, 4, 5)]
    assert sorted({run.origin for study in tables for run in study.runs}) == CONFIGS
    assert sorted({run.origin for run in load_study("table6", {}).runs}) == CONFIGS
