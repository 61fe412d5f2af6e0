"""The tutorial, as it is written, and starting from a trained model."""

import re
import shlex
import shutil
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest

from audd_jax.cli.main import main
from audd_jax.evaluation.evaluate import evaluate
from audd_jax.settings.loading import override
from audd_jax.training.run import train
from audd_jax.training.trainer import Trainer
from audd_jax.workdir.exported import open_model
from audd_jax.workdir.record import read_record
from data_pipelines.errors import UserError
from tests.data.numbered_frames import write, write_video
from tests.inference.scenes import scene
from tests.tiny import tiny_config, tiny_flags

TUTORIAL = Path(__file__).parents[2] / "docs" / "adapting.md"


@pytest.mark.slow
def test_the_tutorial_on_a_single_video(tmp_path, monkeypatch, face_models):
    monkeypatch.chdir(tmp_path)
    rows = ["path,subject,split,AU1,AU2,AU4,AU6,AU12"]
    for n, split in enumerate(["train", "val", "test"] * 4):
        write(Path(f"labelled/{n}.png"), scene(("ann", 20, 20), side=80 + n, smiling=n % 2))
        rows.append(f"{n}.png,s{n},{split}" + f",{n % 2}" * 5)
    write(Path("labelled/labels.csv"), "\n".join(rows))
    write_video(Path("recordings/a.mp4"), [scene(("bob", 20 + n, 40)) for n in range(10)])

    for block in re.findall(r"```sh\n(.*?)```", TUTORIAL.read_text(), re.DOTALL):
        for line in block.replace("\\\n", "").splitlines():
            _, *words = shlex.split(line)
            assert main(words + (tiny_flags(steps=2) if words[0] == "train" else [])) == 0, line

    assert list(pd.read_csv("aus.csv").success) == [1] * 10
    assert Path("overlays/a.mp4.timeline-0.png").exists()
    data = read_record(Path("runs/again")).data
    assert {role: used["dataset"] for role, used in data.items()} == {
        "labelled": "source",
        "unlabelled": "mine",
        "labelled earlier": "source",
        "unlabelled earlier": "mine",
    }


def test_the_head_is_matched_by_name(model):
    trainer = Trainer(override(model.record.config, {"aus": "12,7,1", "seed": 5}))
    fresh = trainer.initial_state(None).params
    started = trainer.initial_state(None, model).params
    assert jax.tree.all(jax.tree.map(np.array_equal, started["backbone"], model.params["backbone"]))
    for name, theirs in model.params["head"].items():
        expected = np.stack([theirs[..., 4], fresh["head"][name][..., 1], theirs[..., 0]], axis=-1)
        assert np.array_equal(started["head"][name], expected)


def test_a_child_has_its_parents_weights_and_past(tiny_run, data_dir, tmp_path):
    parent = shutil.copytree(tiny_run, tmp_path / "parent")
    # Never read: the parent takes the place of pretrained weights.
    settings = {"init_from": parent, "pretrained": "./missing", "optimiser.learning_rate": 0}
    settings |= {"method": "source", "source": "right", "target": "", "steps": 1, "seed": 1}
    config = tiny_config(data_dir=data_dir, **settings)
    train(config, tmp_path / "child")
    ours, theirs = (open_model(tmp_path / name).params for name in ("child", "parent"))
    assert jax.tree.all(jax.tree.map(np.array_equal, ours, theirs))

    shutil.rmtree(parent)
    train(config, tmp_path / "child")  # resuming needs no parent, and keeps the account
    with pytest.raises(UserError, match=r"of left .* is in both"):
        evaluate(tmp_path / "child", "left", "train")


def test_a_parent_that_does_not_fit_is_refused(tiny_run, model_folder, data_dir, tmp_path):
    with pytest.raises(UserError, match=r"another architecture.*model\.width=16"):
        train(tiny_config(data_dir=data_dir, init_from=tiny_run, **{"model.width": 32}), tmp_path)
    with pytest.raises(UserError, match="aligned mesh-1, but this data is as-given"):
        train(tiny_config(data_dir=data_dir, init_from=model_folder), tmp_path)


@pytest.mark.parametrize("source", ["", "bp4d"])
def test_adapting_without_the_source_says_that_it_is_needed(source, tiny_run, data_dir, tmp_path):
    with pytest.raises(UserError, match="Adapting needs the labelled source dataset on disk"):
        train(tiny_config(data_dir=data_dir, init_from=tiny_run, source=source), tmp_path)
