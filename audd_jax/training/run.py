"""Start or resume a run: check everything, then hand over to the loop."""

import math
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
from ml_collections import ConfigDict

from audd_jax import hosts
from audd_jax.evaluation.protocol import Protocol, plan_protocol
from audd_jax.evaluation.splits import refuse_leak
from audd_jax.methods import RECIPES
from audd_jax.methods.interface import State
from audd_jax.settings.loading import flatten, override
from audd_jax.startup import tune_process
from audd_jax.training.loop import run_loop
from audd_jax.training.trainer import Trainer
from audd_jax.training.validity import check_config, check_data, check_hardware
from audd_jax.training.warm_start import open_parent, require_source, with_ancestry
from audd_jax.weights.files import read_weights
from audd_jax.workdir.checkpoints import saved_steps
from audd_jax.workdir.logs import Logs, read_metrics
from audd_jax.workdir.record import Record, check_resumable, claimed, write_record
from audd_jax.workdir.saver import Saver
from data_pipelines.drawn.datasets import draw_if_missing
from data_pipelines.errors import UserError


class PlannedRun(NamedTuple):
    record: Record
    protocol: Protocol


def plan_run(config: ConfigDict) -> PlannedRun:
    """Check a config against its data, and resolve it. Only missing drawn data is written."""
    tune_process()  # before the first look at the devices, which fixes their settings
    check_config(config)
    recipe = RECIPES[config.method]
    config = override(
        config, {"data_dir": Path(config.data_dir).expanduser()} | recipe.settings(config)
    )
    hosts.wait_for_all("start")  # hosts connect at their first meeting, and give up if it is late
    if hosts.is_first():
        draw_if_missing(Path(config.data_dir), [config.source, config.target])
    hosts.wait_for_all("data")
    adapts = recipe.adapts or bool(config.estimate_thresholds)
    if adapts and config.init_from:
        require_source(config)
    if config.estimate_thresholds and not (recipe.adapts or config.target):
        raise UserError("Thresholds are estimated on a target: pass --config.target=NAME.")
    protocol = plan_protocol(config, adapts=adapts, labels_from=recipe.labels_from)
    alignment = protocol.labelled.dataset.alignment
    return PlannedRun(Record(_resolved(config, protocol), alignment, protocol.describe()), protocol)


def train(config: ConfigDict, workdir: Path) -> None:
    train_as_planned(plan_run(config), workdir)


def train_as_planned(planned: PlannedRun, workdir: Path) -> None:
    record, protocol = planned
    config = record.config
    trainer = Trainer(config, protocol.labelled.labels(protocol.aus))
    check_data(trainer, protocol)
    check_hardware(trainer.detector.architecture)
    hosts.require_same(flatten(config) | {"data_dir": None}, record.data, workdir.resolve())
    with claimed(workdir) if hosts.is_first() else nullcontext():
        state = _open(trainer, planned, workdir)
        if (start := int(state.step)) == config.steps:
            print(f"{workdir} has already finished its {start:,} steps.", file=sys.stderr)
            return
        print(_announcement(trainer, protocol, workdir, start), file=sys.stderr)
        with Saver(workdir, start) as saver, _memory_advice(config):
            run_loop(trainer, protocol, state, saver, Logs(workdir, start))


def _open(trainer: Trainer, planned: PlannedRun, workdir: Path) -> State:
    """The state to go on from. The workdir gets its record once nothing is left to refuse."""
    (record, protocol), config, parent = planned, trainer.config, None
    resuming = bool(saved_steps(workdir))
    # A run that logged nothing has nothing to lose, so it may restart with other settings.
    if resuming or read_metrics(workdir):
        check_resumable(workdir, record)
    if resuming:
        state = trainer.restored_state(workdir)
    elif config.init_from:
        parent = open_parent(record)
        state = trainer.initial_state(None, parent)
    else:
        state = trainer.initial_state(
            read_weights(config.pretrained) if config.pretrained else None
        )
    record, seen = with_ancestry(record, protocol.seen(), parent, workdir)
    if config.init_from:
        refuse_leak(protocol.test, record.data, seen)  # now counting what a parent saw
    hosts.wait_for_all("reading the workdir")
    if hosts.is_first():
        write_record(workdir, record, seen)
    return state


@contextmanager
def _memory_advice(config: ConfigDict) -> Iterator[None]:
    try:
        yield
    except jax.errors.JaxRuntimeError as error:
        if "RESOURCE_EXHAUSTED" not in str(error):
            raise
        share = config.batch_size // jax.device_count()
        more = [parts for parts in range(config.micro_batches + 1, share + 1) if share % parts == 0]
        remedy = (
            f"pass --config.micro_batches={more[0]}" if more else "choose fewer or smaller images"
        )
        raise UserError(f"The device ran out of memory. To use less, {remedy}.") from error


def _resolved(config: ConfigDict, protocol: Protocol) -> ConfigDict:
    of_epochs = math.ceil(config.epochs * len(protocol.labelled) / config.batch_size)
    resolved = {"aus": protocol.aus, "data_dir": Path(config.data_dir).resolve()}
    return override(config, resolved | RECIPES[config.method].length(config, of_epochs))


def _announcement(trainer: Trainer, protocol: Protocol, workdir: Path, start: int) -> str:
    config, labelled, unlabelled = trainer.config, protocol.labelled, protocol.unlabelled
    data = f"{len(labelled):,} labelled frames of {labelled.dataset.name}"
    if unlabelled is not None:
        data += f" and {len(unlabelled):,} unlabelled of {unlabelled.dataset.name}"
    lines = [
        f"{'Resuming' if start else 'Training'} {config.method} in {workdir}, "
        f"from step {start:,} to {config.steps:,}",
        f"AUs {' '.join(map(str, config.aus))}; {data}",
        f"{jax.device_count()} x {jax.devices()[0].device_kind} on {jax.process_count()} host(s), "
        f"{jnp.dtype(trainer.detector.numerics.operands).name}; {config.optimiser.name} at "
        f"a rate of {config.optimiser.learning_rate:g}",
    ]
    if not protocol.validation:
        lines.append("There is no validation split: validation F1 is measured on training frames.")
    return "\n".join(lines)
