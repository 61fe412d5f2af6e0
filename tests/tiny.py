"""One very small model for all tests that train, so that they share compiled programs."""

import shutil
import tempfile
from pathlib import Path

import jax
import numpy as np
import pandas as pd

from audd_jax.settings.loading import load_config, override
from audd_jax.workdir.trained_model import restore_model
from data_pipelines.importers.manifest import list_frames
from data_pipelines.preparation.prepare import prepare

TINY = {
    "model.trunk": "resnet18",
    "model.stem_width": 8,
    "model.stage_depths": "1,1,1",
    "model.width": 16,
    "model.heads": 2,
    "model.block_depth": 1,
    "model.image_size": 48,
    "pretrained": "",
    "optimiser.name": "adamw",  # Muon takes several times as long to compile
    "optimiser.learning_rate": 5e-4,
    "batch_size": 8,
    "steps": 10,
    "log_every": 2,
    "checkpoint_every": 4,
}
TINY_MARL = TINY | {
    "source": "lab",
    "model.stage_depths": "1",
    "model.image_size": 32,
    "steps": 8,
    "checkpoint_every": 2,
    "marl.first_steps": 4,
    "marl.support": 2,
    "marl.query": 2,
    "marl.test_every": 2,
    "marl.test_batches": 2,
    "marl.outer_rate": 1e-3,
}


def tiny_marl(**overrides):
    return override(load_config("marl_small"), TINY_MARL | overrides)


def tiny_config(**overrides):
    """`small`, shrunk, from `left` to `right` of the `data_dir` fixture unless overridden."""
    return override(load_config("small"), TINY | {"source": "left", "target": "right"} | overrides)


def tiny_flags(**overrides):
    return [f"--config.{key}={value}" for key, value in (TINY | overrides).items()]


def prepared_with(change, manifest, data_dir, name):
    """Prepare one of the `manifests` after `change(table)`, and return that table."""
    table = pd.read_csv(manifest)
    change(table)
    with tempfile.NamedTemporaryFile(suffix=".csv", dir=manifest.parent) as changed:
        table.to_csv(changed.name, index=False)
        prepare(list_frames(Path(changed.name)), data_dir, name, aligned=True)
    return table


def flattened(tree):
    return np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(tree)])


def parameters(workdir):
    return flattened(restore_model(workdir).params)


def cut_back(finished, folder, step):
    """A copy of a workdir, as if its run had been killed while logging a row after `step`."""
    workdir = Path(shutil.copytree(finished, folder / "run"))
    for checkpoint in workdir.glob("checkpoints/[0-9]*"):
        if int(checkpoint.name) > step:
            shutil.rmtree(checkpoint)
    with (workdir / "metrics.jsonl").open("a") as file:
        file.write('{"step": 1')
    return workdir
