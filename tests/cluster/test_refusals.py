"""Each mistake is one line from a real process, before anything is compiled."""

import json
import os
import shutil

import pytest

from audd_jax.workdir.record import claimed
from tests import processes
from tests.tiny import prepared_with


@pytest.fixture
def refusal(settings, tmp_path):
    def run(changes, environment=()):
        cache = {"JAX_COMPILATION_CACHE_DIR": str(tmp_path / "compiled")}
        given = cache | dict(environment)
        process = processes.train(tmp_path / "run", settings | changes, environment=given)
        line = process.fails()
        assert process.output().strip() == line
        assert not any(tmp_path.glob("compiled/*"))
        return line

    return run


def test_a_mistyped_key_and_a_value_out_of_range(refusal):
    assert "Did you mean batch_size?" in refusal({"bach_size": 8})
    assert "at least 1" in refusal({"batch_size": 0})


def test_a_busy_workdir_and_one_from_the_future(refusal, tiny_run, tmp_path):
    workdir = shutil.copytree(tiny_run, tmp_path / "run")
    with claimed(workdir):
        assert "Another run is training" in refusal({})
    run = json.loads((workdir / "run.json").read_text())
    (workdir / "run.json").write_text(json.dumps(run | {"format_version": 99}))
    assert "format version 99" in refusal({})


def test_an_empty_split_and_no_shared_au(refusal, data_dir, manifests, tmp_path):
    def spoil(table):
        table["split"] = "test"
        table.columns = [name.replace("AU0", "AU2").replace("AU1", "AU3") for name in table]

    shutil.copytree(data_dir / "left", tmp_path / "left")
    prepared_with(spoil, manifests["right"], tmp_path, "right")
    assert "No AU is shared" in refusal({"data_dir": tmp_path})
    assert "right has no train frames" in refusal({"data_dir": tmp_path, "aus": 1})


def test_a_gpu_machine_where_jax_sees_only_the_cpu(refusal, tmp_path):
    (tmp_path / "nvidia-smi").touch(0o755)
    machine = {
        "PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}",
        "JAX_PLATFORMS": "",
        "CUDA_VISIBLE_DEVICES": "",
    }
    assert "JAX sees only the CPU" in refusal({"model.image_size": 224}, machine)
