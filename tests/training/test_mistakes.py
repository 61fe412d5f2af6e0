"""A mistake costs one line on stderr, and no compiling."""

import json
import shutil

import huggingface_hub.constants
import pytest

from audd_jax.cli.main import main
from audd_jax.workdir.collapse import collapse_warning
from tests.tiny import tiny_flags


def complaint(capsys, *words):
    assert main(words) == 1
    (line,) = capsys.readouterr().err.splitlines()
    return line


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ({"bach_size": 8}, "Did you mean batch_size?"),
        ({"steps": "ten"}, "expected a whole number"),
        ({"steps": 0}, "at least 1"),
        ({"steps": 10**20}, "at most 1,000,000,000"),
        ({"epochs": 10**20}, "at most 1,000,000"),
        ({"batch_size": 10**8}, "at most 16,384"),
        ({"model.width": 10**6}, "at most 4,096"),
        ({"model.image_size": 16 * 10**6}, "at most 1,024"),
        ({"model.stage_depths": "1,1,1000000"}, "at most 64 each"),
        ({"model.width": 4096, "model.block_depth": 64}, "2,000,000,000 parameters"),
        ({"micro_batches": -1}, "at least 0"),
        ({"method": "auud"}, "one of source, adversarial"),
        ({"fold": 0}, "one of 1, 2, 3"),
        ({"audd.drop_ratio": 1}, "below 1"),
        ({"optimiser.learning_rate": "nan"}, "at least 0"),
        ({"aus": "1,9"}, "not AU09"),
        ({"target": ""}, "needs a target"),
        ({"target": "disfa"}, "audd prepare disfa"),
        ({"pretrained": "weights.pth"}, "No weights at"),
    ],
)
def test_train(data_dir, tmp_path, capsys, overrides, expected):
    flags = tiny_flags(**{"data_dir": data_dir, "source": "left", "target": "right"} | overrides)
    assert expected in complaint(capsys, "train", "--config=small", f"--workdir={tmp_path}", *flags)
    assert not (tmp_path / "run.json").exists()


def test_weights_that_cannot_be_had_stop_the_run(data_dir, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "empty"))
    flags = [f"--config.data_dir={data_dir}", "--config.source=left", "--config.target=right"]
    line = complaint(capsys, "train", "--config=base", f"--workdir={tmp_path / 'run'}", *flags)
    assert "vit_base_r50_s16_224.orig_in21k/resolve/main/model.safetensors" in line
    assert "--config.pretrained=FILE" in line


def test_eval(tiny_run, tmp_path, capsys):
    assert "No model at" in complaint(capsys, "eval", f"--workdir={tmp_path / 'typo'}")
    assert not (tmp_path / "typo").exists()
    assert "both the training and" in complaint(
        capsys, "eval", f"--workdir={tiny_run}", "--split=train"
    )
    future = shutil.copytree(tiny_run, tmp_path / "future")
    run = json.loads((future / "run.json").read_text())
    (future / "run.json").write_text(json.dumps(run | {"format_version": 99}))
    assert "format version 99" in complaint(capsys, "eval", f"--workdir={future}")


@pytest.mark.parametrize(
    ("history", "expected"),
    [
        ([70, 80, 28], "fell from 80.0 at step 2 to 28.0"),
        ([20, 30, 35, 38], "never learnt"),
        ([20, 30, 35], None),  # still early
        ([60, 80, 74, 77], None),
    ],
)
def test_what_counts_as_a_collapse(history, expected):
    rows = [
        {"step": step, "validation_f1": f1, "always_present_f1": 45.0}
        for step, f1 in enumerate(history, 1)
    ]
    warning = collapse_warning(rows, steps=4)
    assert warning is None if expected is None else expected in warning
