"""Read-only and full disks, other processes, proxies, graphics cards and schedulers."""

import errno
import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from types import SimpleNamespace

import huggingface_hub
import jax
import pandas as pd
import pytest
from jax._src.lru_cache import LRUCache

from audd_jax import startup
from audd_jax.cli.main import main
from audd_jax.ops.numerics import choose_numerics
from audd_jax.weights.files import read_weights
from audd_jax.workdir.exported import open_model
from audd_jax.workdir.record import claimed
from data_pipelines.atomic import write_text
from data_pipelines.errors import UserError
from data_pipelines.importers.media import list_frames
from data_pipelines.preparation.prepare import prepare
from tests.data.numbered_frames import numbered_frame, write
from tests.processes import ROOT
from tests.tiny import tiny_config


def failing(number, *more):
    def fail(*_, **__):
        raise OSError(number, os.strerror(number), *more)

    return fail


def prepared(folder, number, name="mine"):
    photo = write(folder / f"{number}.png", numbered_frame(number)[:: 1 + number])
    return prepare(list_frames(photo, 0), folder / "data", name, aligned=True, overwrite=True)


def test_an_unlabelled_dataset_as_a_csv(tmp_path):
    prepared(tmp_path, 1)
    assert main(["inspect", "mine", f"--data-dir={tmp_path}/data", f"--csv={tmp_path}/a.csv"]) == 0
    assert pd.read_csv(tmp_path / "a.csv").values.tolist() == [["1.png", "1.png", 1, "train"]]


def test_a_dataset_is_not_replaced_under_a_training_run(data_dir, tmp_path, monkeypatch):
    from audd_jax.training import run

    shutil.copytree(data_dir, tmp_path / "data")
    monkeypatch.setattr(run, "_open", lambda *_: prepared(tmp_path, 1, "right"))
    with pytest.raises(UserError, match="right: a training run is reading it"):
        run.train(tiny_config(data_dir=tmp_path / "data"), tmp_path / "run")
    assert len(prepared(tmp_path, 1, "right").frames) == 1


def test_any_other_reader_is_told_that_its_dataset_was_replaced(tmp_path):
    first = prepared(tmp_path, 1)
    prepared(tmp_path, 2)
    with pytest.raises(UserError, match="mine: was prepared anew"):
        first.jpeg(0)


def test_a_full_disk_names_the_file(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", failing(errno.ENOSPC))
    with pytest.raises(UserError, match=r"data/mine: can't be written \(No space.*make room"):
        prepared(tmp_path, 1)
    monkeypatch.setattr(Path, "write_text", failing(errno.EDQUOT))
    with pytest.raises(OSError, match=r"a\.csv: can't be written \(.*quota"):
        write_text(tmp_path / "a.csv", "rows")


@pytest.mark.slow
def test_a_read_only_workdir_is_scored(tiny_run, tmp_path, monkeypatch, capsys):
    workdir = shutil.copytree(tiny_run, tmp_path / "run")
    monkeypatch.setattr(tempfile, "mkdtemp", failing(errno.EROFS))  # root would ignore a chmod
    assert main(["eval", str(workdir)]) == 0
    assert main(["eval", str(workdir), f"--against={tiny_run}"]) == 0
    printed = capsys.readouterr()
    assert "always present" in printed.out and "A - B" in printed.out
    assert printed.err.count("is read-only") == 2
    assert main(["eval", str(workdir), f"--out={tmp_path}/out"]) == 1


@pytest.fixture
def cache_after_startup(tmp_path, monkeypatch):
    """Starts up with `tmp_path` for a home, and returns the folder that JAX would be given."""

    def start():
        settings = {"jax_compilation_cache_dir": None}
        config = SimpleNamespace(values=settings, update=settings.__setitem__)
        with monkeypatch.context() as patch:
            patch.setattr(jax, "config", config)
            patch.setattr(startup.platformdirs, "user_cache_path", lambda _: tmp_path / "cache")
            startup.tune_process()
        return settings["jax_compilation_cache_dir"]

    return start


def test_the_cache_keeps_what_was_used_last(cache_after_startup, tmp_path, monkeypatch):
    monkeypatch.setattr(startup, "CACHE_BYTES", 25)
    for name, used in {"a": 3, "b": 1, "c": 4, "d": 2}.items():
        os.utime(write(tmp_path / f"cache/compiled/{name}-cache", bytes(10)), (used, 0))
    assert sorted(path.name[0] for path in Path(cache_after_startup()).iterdir()) == ["a", "c"]


def test_a_program_enters_the_cache_whole_or_not_at_all(tmp_path, monkeypatch):
    cache, write_bytes = LRUCache(str(tmp_path), max_size=-1), Path.write_bytes
    seen_meanwhile = []

    def interrupted(path, data):
        write_bytes(path, data[:3])
        seen_meanwhile.append(cache.get("program"))
        write_bytes(path, data)

    monkeypatch.setattr(Path, "write_bytes", interrupted)
    cache.put("program", b"compiled")
    assert seen_meanwhile == [None] and cache.get("program") == b"compiled"
    assert len(list(tmp_path.iterdir())) == 1


def test_a_home_that_cannot_hold_a_cache(cache_after_startup, tmp_path):
    write(tmp_path / "cache", "a file is in the way")
    assert cache_after_startup() is None


def test_several_hosts_have_no_cache_of_their_own(cache_after_startup, monkeypatch):
    monkeypatch.setattr(jax, "process_count", lambda: 2)
    assert cache_after_startup() is None


def test_without_flock_a_killed_runs_lock_is_named(tmp_path, monkeypatch, recwarn):
    monkeypatch.setattr("fcntl.flock", failing(errno.ENOSYS))
    with claimed(tmp_path):
        pass
    with claimed(tmp_path), pytest.raises(UserError, match=f"delete {tmp_path}/.lock"):
        claimed(tmp_path).__enter__()


def test_a_proxys_refusal_keeps_the_advice(tmp_path, monkeypatch):
    class ProxyError(Exception):  # as httpx's is, which is no OSError
        pass

    def refuse(*_, **__):
        raise ProxyError

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", refuse)
    monkeypatch.setattr(huggingface_hub, "snapshot_download", refuse)
    with pytest.raises(UserError, match=r"ProxyError.*pretrained=FILE"):
        read_weights("resnet18.a1_in1k")
    with pytest.raises(UserError, match=r"ProxyError.*elsewhere"):
        open_model("lab/model")


@pytest.mark.parametrize("precision", ["auto", "bfloat16"])
@pytest.mark.parametrize(
    ("capability", "expected"),
    [("7.0", False), ("7.5", False), ("8.0", True), ("12.0", True), ("gfx90a", False)],
)
def test_bfloat16_only_on_cards_that_have_it(precision, capability, expected, monkeypatch):
    card = SimpleNamespace(platform="gpu", compute_capability=capability)
    monkeypatch.setattr(jax, "local_devices", lambda: [card])
    assert choose_numerics(precision).is_bfloat16 == expected


@pytest.mark.parametrize(
    ("words", "expected"), [("export gone --out=a", "false"), ("train --config=gone", None)]
)
def test_only_training_claims_a_cards_memory(words, expected, monkeypatch):
    monkeypatch.delenv("XLA_PYTHON_CLIENT_PREALLOCATE")
    assert main(words.split()) == 1
    assert os.environ.get("XLA_PYTHON_CLIENT_PREALLOCATE") == expected


@pytest.mark.parametrize(
    ("status", "preempted_at", "requeued"),
    [(1, "2025-01-01T10:00:00", True), (1, "None", False), (0, "2025-01-01T10:00:00", False)],
)
def test_the_job_script_requeues_only_a_preempted_run(status, preempted_at, requeued, tmp_path):
    """With stand-ins for Slurm's commands, so it shows the script's logic and no more."""
    job = f"PreemptEligibleTime=2025-01-01T09:00:00 PreemptTime={preempted_at}"
    for name, ending in {"srun": f"exit {status}", "scontrol": f"echo {job}"}.items():
        write(tmp_path / name, f'#!/bin/sh\necho "$@" >>calls\n{ending}\n').chmod(0o755)
    slurm = {"SLURM_JOB_ID": "7", "SLURM_CPUS_PER_TASK": "6"}
    environment = slurm | {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(["bash", ROOT / "docs/slurm.sbatch"], cwd=tmp_path, env=environment)
    calls = (tmp_path / "calls").read_text()
    assert (done.returncode, "requeue 7" in calls) == (status, requeued)
    assert "--cpus-per-task=6" in calls
