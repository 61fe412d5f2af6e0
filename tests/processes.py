"""`train.py` and `eval.py` as real processes."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).parents[1]
PATIENCE = 300  # seconds, after which a process counts as hung
running = []  # for `conftest` to kill what a failed test leaves behind


class Process:
    def __init__(self, *command, devices=4, environment=(), **options):
        self._log = tempfile.TemporaryFile()  # noqa: SIM115  (`kill` closes it)
        variables = os.environ | {"JAX_NUM_CPU_DEVICES": str(devices)} | dict(environment)
        streams = {"stdout": self._log, "stderr": self._log} | options
        self.popen = subprocess.Popen([sys.executable, *command], env=variables, **streams)
        running.append(self)

    def output(self):
        return os.pread(self._log.fileno(), 10**7, 0).decode(errors="replace")

    def until(self, condition):
        deadline = time.monotonic() + PATIENCE
        while not condition():
            assert self.popen.poll() is None and time.monotonic() < deadline, self.output()
            time.sleep(0.01)

    def succeeds(self):
        assert self.popen.wait(PATIENCE) == 0, self.output()
        return self.output()

    def fails(self):
        """Returns our own error's line."""
        assert self.popen.wait(PATIENCE) == 1, self.output()
        return [line for line in self.output().splitlines() if "audd: error" in line][-1]

    def kill(self):
        self.popen.kill()
        self.popen.wait()
        self._log.close()


def train(workdir, settings, *more, config="small", **options):
    flags = [f"--config.{key}={value}" for key, value in settings.items()]
    words = f"--config={config}", f"--workdir={workdir}", *flags, *more
    return Process(ROOT / "train.py", *words, **options)


def evaluate(workdir, *more, **options):
    return Process(ROOT / "eval.py", f"--workdir={workdir}", *more, **options)
