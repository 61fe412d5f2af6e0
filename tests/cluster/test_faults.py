import os
import re
import resource
import shutil
from pathlib import Path

import numpy as np
import pytest

from audd_jax.training.run import train
from audd_jax.workdir.checkpoints import load_first_intact, saved_steps
from audd_jax.workdir.logs import read_metrics
from audd_jax.workdir.saver import Saver
from audd_jax.workdir.trained_model import restore_model
from data_pipelines.errors import UserError
from tests import processes
from tests.tiny import cut_back, parameters, tiny_config


def flip_a_bit(path):
    content = bytearray(path.read_bytes() or b" ")
    content[len(content) // 2] ^= 4
    path.write_bytes(content)


def largest_file(folder):
    return max(filter(os.path.isfile, folder.rglob("*")), key=os.path.getsize)


@pytest.mark.parametrize("damage", [flip_a_bit, lambda path: os.truncate(path, 20_000)])
def test_a_damaged_shard_names_file_and_record(quick, data_dir, tmp_path, damage):
    shard = largest_file(shutil.copytree(data_dir, tmp_path / "data") / "left")
    damage(shard)
    changes = {"data_dir": tmp_path / "data", "steps": 100, "checkpoint_every": 100}
    line = processes.train(tmp_path / "run", quick | changes).fails()
    assert re.search(rf"{re.escape(str(shard))}: .*the record of row \d+, at byte", line)


def test_a_damaged_newest_checkpoint_falls_back_and_says_so(quick, tmp_path):
    train(tiny_config(**quick), workdir := tmp_path)
    undamaged = parameters(workdir)
    flip_a_bit(largest_file(workdir / "checkpoints" / "10" / "training"))
    assert "Using the one of step 8." in processes.train(workdir, quick).succeeds()
    np.testing.assert_array_equal(parameters(workdir), undamaged)
    assert any(workdir.glob("damaged-*/10"))


@pytest.mark.parametrize("damage", [flip_a_bit, lambda path: os.truncate(path, 1), os.remove])
def test_damage_to_any_file_never_gives_other_weights_or_blocks_saving(tmp_path, damage):
    saved = {step: np.random.default_rng(step).random(1000, np.float32) for step in (1, 2)}
    with Saver(tmp_path / "whole", 0) as saver:
        for step, weights in saved.items():
            saver.save(step, {"params": {"kernel": weights}})
    files, used = filter(Path.is_file, tmp_path.glob("whole/checkpoints/2/**/*")), set()
    for number, path in enumerate(files):
        workdir = shutil.copytree(tmp_path / "whole", tmp_path / str(number))
        damage(workdir / path.relative_to(tmp_path / "whole"))
        step, items = load_first_intact(workdir, [2, 1], {"params": {"kernel": saved[1]}})
        np.testing.assert_array_equal(items["params"]["kernel"], saved[step])
        with Saver(workdir, step) as saver:
            saver.save(step + 1, items)
        assert saved_steps(workdir) == [step + 1, step]
        used.add(step)
    assert 1 in used


def test_with_every_checkpoint_damaged_nothing_is_moved(tiny_run, settings, tmp_path):
    workdir = cut_back(tiny_run, tmp_path, 10)
    for step in (8, 10):
        flip_a_bit(largest_file(workdir / "checkpoints" / str(step) / "params"))
    with pytest.raises(UserError, match="no other is intact"):
        train(tiny_config(**settings), workdir)
    assert saved_steps(workdir) == [10, 8]


def test_a_loss_that_is_not_finite_stops_the_run_and_keeps_what_was_saved(quick, tmp_path):
    # At this rate, decay multiplies the weights at each step, until they overflow.
    exploding = {"optimiser.learning_rate": 1e4, "steps": 200, "checkpoint_every": 1}
    assert "finite" in processes.train(tmp_path, quick | exploding, devices=1).fails()
    assert np.isfinite(parameters(tmp_path)).all()


def test_a_write_that_fails_stops_the_run_and_keeps_the_last_checkpoint(quick, tmp_path):
    """A limit on a file's size fails writes as a full disk does, and needs no privilege."""
    settings = quick | {"steps": 1000, "checkpoint_every": 20, "model.width": 256}
    process = processes.train(tmp_path, settings, devices=1)
    process.until(lambda: saved_steps(tmp_path))
    resource.prlimit(process.popen.pid, resource.RLIMIT_FSIZE, (200_000, 200_000))
    assert "Could not save" in process.fails()
    assert read_metrics(tmp_path)[-1]["step"] <= saved_steps(tmp_path)[0] + 40
    assert restore_model(tmp_path).step == saved_steps(tmp_path)[0]


def test_memory_is_flat_over_ten_times_the_steps(quick, tmp_path):
    changes = {"steps": 10**6, "checkpoint_every": 20, "batch_size": 16, "model.image_size": 64}
    optimised = {"JAX_DISABLE_MOST_OPTIMIZATIONS": "0"}
    settings = quick | changes | {"model.width": 256}
    process = processes.train(tmp_path, settings, devices=1, environment=optimised)

    def megabytes_at(step):
        process.until(lambda: max(saved_steps(tmp_path), default=0) >= step)
        status = Path(f"/proc/{process.popen.pid}/status").read_text()
        return int(re.search(r"RssAnon:\s*(\d+)", status)[1]) / 1000

    early = megabytes_at(40)
    # 360 kept batches would add 95, and 18 kept states 128. The 18 saves add up to 60.
    assert megabytes_at(400) - early < 85
    assert len(saved_steps(tmp_path)) <= 3  # one may await its pruning
