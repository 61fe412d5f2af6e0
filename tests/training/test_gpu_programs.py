"""What XLA's GPU compiler makes of the paper's programs. Nothing here runs or times them."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.gpu.cards import CARDS
from tests import needs
from tests.processes import ROOT

pytestmark = pytest.mark.slow


def compiled(*words):
    if not Path(os.environ.get("AUDD_GPU_COMPILER", ROOT / ".venv/gpu-compiler")).is_dir():
        needs.unavailable("needs `make .venv/gpu-compiler`")
    done = subprocess.run(
        [ROOT / "benchmarks/gpu/compile", *words],
        env=os.environ | {"PYTHON": sys.executable},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_base_on_an_a100():
    step = compiled("base", "--card=a100")
    assert (step["operands"], step["micro_batches"]) == ("bfloat16", 1)
    assert step["GiB"] < 8 and step["kernels"] < 2200
    # The lower limits show that the kernels were read: the products alone move 27 GB.
    assert 9 < step["TFLOP"] < 9.5 and 27 < step["GB_moved"] < 70


def test_base_fits_a_t4_in_two_parts():
    step = compiled("base", "--card=t4", "micro_batches=2")
    assert step["operands"] == "float32" and step["GiB"] < 0.9 * CARDS["t4"].limit / 2**30
    assert 9 < step["TFLOP"] < 9.5 and step["GB_moved"] < 165


def test_marls_five_tasks_on_four_devices():
    step = compiled("marl_bp4d", "--card=a100", "--devices=4")
    of_five_tasks = step["TFLOP"] * 5 / 2  # each device has room for two
    assert 15 < of_five_tasks < 17 and step["GiB"] < 3 and step["GB_moved"] < 40


def test_the_scorer_on_four_devices():
    scorer = compiled("base", "--scorer", "--card=a100", "--devices=4")
    assert 1.9 < scorer["TFLOP"] < 2.2 and scorer["GiB"] < 1.5 and scorer["GB_moved"] < 20
