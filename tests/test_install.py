"""The package in a clean environment outside the checkout, used as the README says.

By default a wheel, on this Python. AUDD_TEST_PYTHONS lists interpreters to try both ways with.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from tests import needs
from tests.processes import ROOT
from tests.tiny import tiny_flags

PYTHONS = os.environ.get("AUDD_TEST_PYTHONS", "").split()
CASES = [(python, way) for python in PYTHONS for way in ("wheel", "git")]
SHORT = tiny_flags(steps=2, method="source", **{"model.image_size": 16})


@pytest.mark.slow
@pytest.mark.parametrize(("python", "way"), CASES or [(sys.executable, "wheel")])
def test_the_installed_commands_work(python, way, tmp_path):
    photo = needs.shared("portraits")
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    environment |= {"JAX_NUM_CPU_DEVICES": "1"}

    def run(*command):
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    # `.ci/run` fills one beforehand, with the lowest versions that requirements.txt allows.
    venv = Path(os.environ.get("AUDD_TEST_VENV", ""))
    if PYTHONS or not venv.name:
        run(python, "-m", "venv", venv := tmp_path / "venv")
    pip, audd = venv / "bin" / "pip", venv / "bin" / "audd"
    package = f"git+{ROOT.as_uri()}"
    if way == "wheel":
        skipped = shutil.ignore_patterns(".*", "data", "runs", "build", "*.egg-info", "__pycache__")
        run(pip, "wheel", "--no-deps", shutil.copytree(ROOT, tmp_path / "copy", ignore=skipped))
        shutil.rmtree(tmp_path / "copy")
        [package] = tmp_path.glob("*.whl")
    run(pip, "install", "--no-compile", package)
    assert not {"torch", "timm", "tensorflow"} & set(run(pip, "list").split())

    run(audd, "train", "--config", "demo", "--workdir=run", *SHORT)
    assert "always present" in run(audd, "eval", "--workdir=run")
    run(audd, "predict", "run", min(photo.glob("*.jpg")), "--out=aus.csv", "--aligned")
    assert pd.read_csv(tmp_path / "aus.csv")["AU12"].between(0, 1).all()
    run(audd, "report", "run", "--out=report.html")
    assert "Grad-CAM" in (tmp_path / "report.html").read_text()
    assert "36 runs" in run(audd, "study", "table4", "--out=studies", "--dry-run")
