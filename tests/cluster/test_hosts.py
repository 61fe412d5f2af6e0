"""Two processes of two devices each, on loopback."""

import json
import socket

import numpy as np
import pandas as pd
import pytest

from audd_jax.evaluation.evaluate import evaluate
from audd_jax.methods.phase import model_params
from audd_jax.training.run import train
from audd_jax.training.trainer import Trainer
from audd_jax.workdir.checkpoints import saved_steps
from audd_jax.workdir.logs import read_metrics
from audd_jax.workdir.record import read_record
from tests import processes
from tests.tiny import flattened, parameters, tiny_config


def on_two_hosts(start, *arguments, slurm=False):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    address = f"127.0.0.1:{port}"

    def on(host):
        flags = [f"--coordinator={address}", "--hosts=2", f"--host={host}"]
        environment = {}
        if slurm:
            flags = []
            environment |= {"SLURM_JOB_ID": "1", "SLURM_STEP_NODELIST": "127.0.0.1"}
            environment |= dict.fromkeys(["SLURM_NTASKS", "SLURM_STEP_NUM_TASKS"], "2")
            environment |= dict.fromkeys(["SLURM_PROCID", "SLURM_LOCALID"], str(host))
            environment |= {
                "JAX_COORDINATOR_PORT": str(port),
                "JAX_COORDINATOR_BIND_ADDRESS": address,
            }
        given = [each(host) if callable(each) else each for each in arguments]
        return start(*given, *flags, devices=2, environment=environment)

    return on(0), on(1)


def test_two_slurm_tasks_train_and_evaluate_as_one_process_does(settings, tmp_path):
    adapting = {"method": "dann", "source_only_share": 0, "model.image_size": 16, "steps": 4}
    workdir, alone = tmp_path / "two", tmp_path / "one"
    tasks = on_two_hosts(processes.train, workdir, settings | adapting, slurm=True)
    train(tiny_config(**settings | adapting), alone)
    assert all("4 x cpu on 2 host(s)" in task.succeeds() for task in tasks)
    before = flattened(model_params(Trainer(read_record(alone).config).initial_state(None).params))
    on_two, on_one = parameters(workdir) - before, parameters(alone) - before
    assert np.linalg.norm(on_two - on_one) < 1e-2 * np.linalg.norm(on_one)
    ours, theirs = (pd.DataFrame(read_metrics(run)) for run in (workdir, alone))
    figures = ["step", "loss", "domain_accuracy", "validation_f1"]
    np.testing.assert_allclose(ours[figures], theirs[figures], rtol=1e-5)
    assert len(list(workdir.glob("tensorboard/*"))) == 1

    first, second = (process.succeeds() for process in on_two_hosts(processes.evaluate, workdir))
    assert "always present" in first and "always present" not in second
    result = json.loads((workdir / "eval" / "right-test.json").read_text())
    by_two = pd.read_csv(workdir / "eval" / "right-test.csv")
    assert result["frames"] == len(by_two) == 30  # which 4 devices don't divide
    assert result["mean_f1"] == pytest.approx(evaluate(workdir)["mean_f1"])
    pd.testing.assert_frame_equal(by_two, pd.read_csv(workdir / "eval" / "right-test.csv"))


def test_sigterm_to_one_stops_both_and_a_death_ends_the_other(quick, tmp_path):
    endless = quick | {"steps": 10**6, "checkpoint_every": 10**6}
    first, second = on_two_hosts(processes.train, tmp_path, endless)
    first.until(lambda: read_metrics(tmp_path))
    second.popen.terminate()
    messages = first.fails(), second.fails()
    [saved] = saved_steps(tmp_path)
    assert all(f"Stopped and saved at step {saved}." in message for message in messages)

    first, second = on_two_hosts(processes.train, tmp_path, endless)
    first.until(lambda: len(read_metrics(tmp_path)) > saved)
    second.popen.kill()
    assert first.popen.wait(processes.PATIENCE) != 0
    assert saved_steps(tmp_path) == [saved]


def test_tasks_meant_as_separate_runs_are_not_joined(quick, tmp_path):
    tasks = on_two_hosts(processes.train, tmp_path, lambda host: quick | {"seed": host}, slurm=True)
    assert all(task.popen.wait(processes.PATIENCE) != 0 for task in tasks)
    assert "pass --hosts=1" in "".join(task.output() for task in tasks)
    assert not (tmp_path / "run.json").exists()
