"""A method and a backbone in a user's own config file, as docs/developing.md writes them."""

import re

import pytest

from audd_jax import tables
from audd_jax.cli.main import main
from audd_jax.workdir.logs import read_metrics
from audd_jax.workdir.trained_model import restore_model
from data_pipelines.errors import UserError
from tests.processes import ROOT
from tests.tiny import tiny_flags

METHOD, BACKBONE = re.findall(
    r"```python\n(.*?)```", (ROOT / "docs/developing.md").read_text(), re.S
)


def forget_definitions():
    """As a new process would."""
    for table in (tables.METHODS, tables.BACKBONES):
        for name in [name for name in table if not table.is_shipped(name)]:
            del table[name]


@pytest.fixture
def train(data_dir, tmp_path):
    def run(text, *flags):
        (tmp_path / "mine.py").write_text(text)
        usual = tiny_flags(data_dir=data_dir, source="left", target="right", steps=2)
        usual = [flag for flag in usual if "trunk" not in flag] + ["--config.model.image_size=16"]
        places = f"--config={tmp_path / 'mine.py'}", f"--workdir={tmp_path / 'run'}"
        return main(["train", *places, *usual, *flags])

    yield run
    forget_definitions()


@pytest.mark.slow
def test_a_method_trains_with_its_own_key_and_is_scored_without_its_file(train, tmp_path):
    assert train(METHOD, "--config.entropy.weight=2", "--config.source_only_share=0") == 0
    (row,) = read_metrics(tmp_path / "run")
    assert row["loss"] > row["au_loss"] + 0.9 * row["entropy"] > row["au_loss"]
    forget_definitions()
    (tmp_path / "mine.py").unlink()
    assert main(["eval", f"--workdir={tmp_path / 'run'}"]) == 0


@pytest.mark.parametrize(
    "term",
    ["1e-4 * target.var(axis=0).sum()", "(target**2).sum()", "au_loss / (batch.labels.mean() + 2)"],
)
def test_a_loss_that_is_no_mean_over_images_is_refused_in_parts(train, capsys, term):
    changed, count = re.subn(r"entropy = .*", f"entropy = {term}", METHOD)
    assert count == 1 and train(changed, "--config.source_only_share=0") == 1
    assert "not a mean over images" in capsys.readouterr().err


@pytest.mark.slow
def test_a_backbone_is_found_again_only_by_whoever_ran_its_file(train, tmp_path, monkeypatch):
    assert train(BACKBONE, "--config.method=source") == 0
    assert main(["export", str(tmp_path / "run"), f"--out={tmp_path / 'model'}"]) == 0
    assert str(tmp_path) not in (tmp_path / "model" / "config.json").read_text()
    forget_definitions()
    assert restore_model(tmp_path / "run").detector.architecture.trunk == "plain_cnn"
    forget_definitions()
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "another user"))
    with pytest.raises(UserError, match="AUDD_DEFINITIONS"):
        restore_model(tmp_path / "run")
    monkeypatch.setenv("AUDD_DEFINITIONS", str(tmp_path / "mine.py"))
    assert restore_model(tmp_path / "run").step == 2
