import os
import random
import time

import numpy as np

from audd_jax.training.run import train
from audd_jax.workdir.checkpoints import saved_steps
from audd_jax.workdir.logs import read_metrics
from tests import processes
from tests.tiny import parameters, tiny_config

KILLS = int(os.environ.get("AUDD_TEST_KILLS", "2"))


def logged(workdir):
    return [(row["step"], row["loss"], row.get("validation_f1")) for row in read_metrics(workdir)]


def newest(workdir):
    return max(saved_steps(workdir), default=0)


def test_after_sigterm_and_sigkills_a_run_ends_as_an_undisturbed_one(quick, tmp_path):
    settings = quick | {"steps": 30 + 10 * KILLS, "checkpoint_every": 5}
    workdir, rng = tmp_path / "run", random.Random(0)
    train(tiny_config(**settings), tmp_path / "undisturbed")

    process = processes.train(workdir, settings)
    process.until(lambda: logged(workdir))
    process.popen.terminate()
    asked_at = len(logged(workdir))
    message = process.fails()
    assert f"Stopped and saved at step {newest(workdir)}." in message
    assert asked_at <= newest(workdir) <= asked_at + 2  # the step in flight, and the one logging

    for kill in range(KILLS):
        process, resumed_at = processes.train(workdir, settings), newest(workdir)
        if kill % 4 == 3:  # while it starts
            time.sleep(rng.uniform(0, 4))
        elif kill % 2:  # anywhere in the steps, the validation, the save or the pruning
            process.until(lambda resumed_at=resumed_at: newest(workdir) > resumed_at)
            time.sleep(rng.uniform(0, 0.2))
        else:
            process.until(lambda process=process: "training:" in process.output())
            process.until(lambda: any(workdir.glob("checkpoints/*tmp*")))
            time.sleep(rng.uniform(0, 0.02))
        assert process.popen.poll() is None
        process.popen.kill()
        process.popen.wait()

    train(tiny_config(**settings), workdir)
    np.testing.assert_array_equal(parameters(workdir), parameters(tmp_path / "undisturbed"))
    assert logged(workdir) == logged(tmp_path / "undisturbed")
    assert len(list(workdir.glob("checkpoints/[0-9]*"))) == 2
