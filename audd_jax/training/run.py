"""Start or resume a run: check everything, then hand over to the loop."""

import math
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import jax
import jax.numpy as jnp
from ml_collections import ConfigDict

from audd_jax.evaluation.protocol import Protocol, plan_protocol
from audd_jax.evaluation.splits import refuse_leak
from audd_jax.methods import RECIPES
from audd_jax.methods.losses import rarity_weights
from audd_jax.settings.loading import override
from audd_jax.startup import tune_process
from audd_jax.training.loop import run_loop
from audd_jax.training.trainer import Trainer
from audd_jax.training.validity import check_config, check_data
from audd_jax.training.warm_start import open_parent, require_source, with_ancestry
from audd_jax.weights.files import read_weights
from audd_jax.workdir.checkpoints import Checkpoints, has_checkpoints
from audd_jax.workdir.logs import Logs, read_metrics
from audd_jax.workdir.record import Record, check_resumable, claimed, write_record
from data_pipelines.drawn.datasets import draw_if_missing
from data_pipelines.errors import UserError


def plan_run(config: ConfigDict) -> tuple[Record, Protocol]:
    """Check a config against its data, and resolve it. Only missing drawn data is written."""
    tune_process()  # before the first look at the devices, which fixes their settings
    check_config(config)
    recipe = RECIPES[config.method]
    config = override(config, {"data_dir": Path(config.data_dir).expanduser()})
    draw_if_missing(Path(config.data_dir), [config.source, config.target])
    if recipe.adapts and config.init_from:
        require_source(config)
    protocol = plan_protocol(config, adapts=recipe.adapts, labels_from=recipe.labels_from)
    alignment = protocol.labelled.dataset.alignment
    return Record(_resolved(config, protocol), alignment, protocol.describe()), protocol


def train(config: ConfigDict, workdir: Path) -> None:
    record, protocol = plan_run(config)
    config = record.config
    labels = protocol.labelled.labels(protocol.aus)
    trainer = Trainer(config, rarity_weights(labels) if config.loss.weighted else None)
    check_data(trainer, protocol)
    with claimed(workdir):
        resuming = has_checkpoints(workdir)
        # A run that logged nothing has nothing to lose, so it may restart with other settings.
        if resuming or read_metrics(workdir):
            check_resumable(workdir, record)
        parent = open_parent(record) if config.init_from and not resuming else None
        if not resuming:
            weights = read_weights(config.pretrained) if config.pretrained and not parent else None
            state = trainer.initial_state(weights, parent)
            del weights
        record, seen = with_ancestry(record, protocol.seen(), parent, workdir)
        refuse_leak(protocol.test, record.data, seen)  # now counting what a parent saw
        write_record(workdir, record, seen)
        del parent
        with Checkpoints(workdir) as checkpoints:
            start = checkpoints.latest or 0
            if start == config.steps:
                print(f"{workdir} has already finished its {start:,} steps.", file=sys.stderr)
                return
            if resuming:
                state = trainer.restored_state(checkpoints, start)
            print(_announcement(trainer, protocol, workdir, start), file=sys.stderr)
            with Logs(workdir, start) as logs, _memory_advice(config):
                run_loop(trainer, protocol, state, checkpoints, logs)


@contextmanager
def _memory_advice(config: ConfigDict) -> Iterator[None]:
    try:
        yield
    except jax.errors.JaxRuntimeError as error:
        if "RESOURCE_EXHAUSTED" not in str(error):
            raise
        raise UserError(
            "The device ran out of memory. For the same result with less, pass "
            f"--config.micro_batches={2 * config.micro_batches}."
        ) from error


def _resolved(config: ConfigDict, protocol: Protocol) -> ConfigDict:
    of_epochs = math.ceil(config.epochs * len(protocol.labelled) / config.batch_size)
    steps = config.steps or RECIPES[config.method].steps(config, of_epochs)
    data_dir = Path(config.data_dir).resolve()
    return override(config, {"aus": protocol.aus, "steps": steps, "data_dir": data_dir})


def _announcement(trainer: Trainer, protocol: Protocol, workdir: Path, start: int) -> str:
    config, labelled, unlabelled = trainer.config, protocol.labelled, protocol.unlabelled
    data = f"{len(labelled):,} labelled frames of {labelled.dataset.name}"
    if unlabelled is not None:
        data += f" and {len(unlabelled):,} unlabelled of {unlabelled.dataset.name}"
    lines = [
        f"{'Resuming' if start else 'Training'} {config.method} in {workdir}, "
        f"from step {start:,} to {config.steps:,}",
        f"AUs {' '.join(map(str, config.aus))}; {data}",
        f"{jax.device_count()} x {jax.devices()[0].device_kind}, "
        f"{jnp.dtype(trainer.detector.numerics.operands).name}",
    ]
    if not protocol.validation:
        lines.append("There is no validation split: validation F1 is measured on training frames.")
    return "\n".join(lines)
