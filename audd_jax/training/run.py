"""Start or resume a run: check everything, then hand over to the loop."""

import math
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
from ml_collections import ConfigDict

from audd_jax import hosts
from audd_jax.methods.phase import State
from audd_jax.protocol import Protocol, plan_protocol, refuse_leak, select, stored_name
from audd_jax.settings.defaults import assigned
from audd_jax.settings.loading import flatten, with_values
from audd_jax.tables import METHODS
from audd_jax.training.checks import (
    check_config,
    check_data,
    check_division,
    check_hardware,
    check_length,
)
from audd_jax.training.loop import run_loop
from audd_jax.training.trainer import Trainer, checkpoint_items
from audd_jax.training.warm_start import (
    check_parent,
    for_fine_tuning,
    inherited_aus,
    require_source,
    with_ancestry,
)
from audd_jax.weights.files import read_weights
from audd_jax.workdir.checkpoints import saved_steps
from audd_jax.workdir.exported import open_model
from audd_jax.workdir.logs import Logs, read_metrics
from audd_jax.workdir.record import Record, claimed, read_record, write_record
from audd_jax.workdir.resuming import check_resumable, current_code, stored_values
from audd_jax.workdir.saver import Saver
from audd_jax.workdir.trained_model import TrainedModel
from data_pipelines.drawn.datasets import draw_if_missing
from data_pipelines.errors import UserError
from data_pipelines.importers.listing import some_of

# Lends a workdir that has done the first steps of this run.
type Fork = Callable[[], AbstractContextManager[Path | None]]


class PlannedRun(NamedTuple):
    record: Record
    protocol: Protocol
    parent: TrainedModel | None  # what `init_from` names, unless the run has begun


def plan_run(config: ConfigDict, workdir: Path | None = None) -> PlannedRun:
    """Checks a config against its data and against any run in `workdir`, and resolves it."""
    check_config(config)
    chosen = {key: flatten(config)[key] for key in sorted({"method", *assigned(config)})}
    data_dir = Path(config.data_dir).expanduser()
    asked = with_values(config, {"data_dir": str(data_dir)})
    hosts.wait_for_all("start")  # hosts connect at their first meeting, and give up if it is late
    # A run that logged nothing has nothing to lose, so it may restart with other settings.
    stored = read_record(workdir) if workdir and _has_progress(workdir) else None
    parent = open_model(asked.init_from) if asked.init_from and not stored else None
    if asked.init_from and (earlier := parent.record if parent else stored):
        asked = for_fine_tuning(earlier.config, asked)
        check_config(asked)
    kept = stored_values(asked, chosen, stored) if stored else {}
    config = with_values(asked, {key: kept[key] for key in kept.keys() - {"steps"}})
    if hosts.is_first():
        draw_if_missing(data_dir, [config.source, config.target])
    hosts.wait_for_all("data")
    inherited = stored.inherited if stored else {}
    protocol = _protocol(
        with_values(config, {"aus": [au for au in config.aus if au not in inherited]}), stored
    )
    if inherited := inherited_aus(parent, config, protocol.aus) if parent else inherited:
        protocol = replace(protocol, aus=tuple(sorted({*protocol.aus, *inherited})))
    config, alignment = _resolved(config, protocol, kept), protocol.labelled.dataset.alignment
    check_length(config)
    record = Record(
        config, alignment, protocol.summary(), chosen, [current_code(config)], inherited
    )
    if workdir and stored:
        record = check_resumable(workdir, stored, record, _resolved(asked, protocol, {}))
    return PlannedRun(record, protocol, parent)


def train(config: ConfigDict, workdir: Path) -> None:
    train_as_planned(plan_run(config, workdir), workdir)


def train_as_planned(
    planned: PlannedRun, workdir: Path, until: int | None = None, fork: Fork | None = None
) -> None:
    """Trains to the end, or `until` that step. A run that has not begun may `fork` another."""
    record, protocol, _ = planned
    config = record.config
    trainer = Trainer(config, protocol.labelled.labels(protocol.aus), record.inherited)
    check_data(trainer, protocol)
    check_hardware(trainer.detector.architecture)
    hosts.require_same(flatten(config) | {"data_dir": None}, record.data, workdir.resolve())
    with (
        claimed(workdir) if hosts.is_first() else nullcontext(),
        _in_use(protocol),
        _memory_advice(trainer),
    ):
        state = _open(trainer, planned, workdir)
        if int(state.step) == config.steps:
            print(f"{workdir} has already finished its {config.steps:,} steps.", file=sys.stderr)
        if int(state.step) in (config.steps, until):
            return
        with Saver(workdir, int(state.step)) as saver:
            if fork and not int(state.step):
                state = _forked(trainer, state, fork, workdir, saver)
            start = int(state.step)
            print(_announcement(trainer, protocol, workdir, start), file=sys.stderr)
            run_loop(trainer, protocol, state, saver, Logs(workdir, start), until or config.steps)


def _forked(trainer: Trainer, state: State, fork: Fork, workdir: Path, saver: Saver) -> State:
    with fork() as start:
        if start is None:
            return state
        state, logs = trainer.forked_state(state, start), Logs(workdir, 0)
        for row in read_metrics(start):
            logs.write(row)
    saver.save(int(state.step), checkpoint_items(state), validated=True)
    return state


@contextmanager
def _in_use(protocol: Protocol) -> Iterator[None]:
    with ExitStack() as held:
        for frames in filter(None, [protocol.labelled, protocol.unlabelled, protocol.selection]):
            held.enter_context(frames.dataset.in_use())
        yield


def _has_progress(workdir: Path) -> bool:
    return bool(saved_steps(workdir) or read_metrics(workdir))


def _protocol(config: ConfigDict, stored: Record | None) -> Protocol:
    method = METHODS[config.method]
    adapts = method.adapts or config.estimate_thresholds
    if adapts and config.init_from:
        require_source(config)
    if config.estimate_thresholds and not (method.adapts or config.target):
        raise UserError("Thresholds are estimated on a target: pass --config.target=NAME.")
    protocol = plan_protocol(config, adapts=adapts, labels_from=method.labels_from)
    if protocol.selection and stored and "selection" in stored.data:
        # Checkpoints can be ranked only on the same people, and format 1 took the whole part.
        dataset = protocol.selection.dataset
        part = select(dataset, config, stored_name(dataset, "val", config.fold))
        same = np.isin(part.column("subject"), stored.data["selection"]["subjects"])
        if not config.target and same.any():
            return replace(protocol, selection=part.where(same).with_any_label(protocol.aus))
    return protocol


def _open(trainer: Trainer, planned: PlannedRun, workdir: Path) -> State:
    """Returns the state to go on from. The record is written once nothing is left to refuse."""
    (record, protocol, parent), config, pretrained = planned, trainer.config, None
    if _has_progress(workdir):  # again, now that no other run can be writing
        check_resumable(workdir, read_record(workdir), record)
    if saved_steps(workdir):
        state = trainer.restored_state(workdir)
    else:
        if config.init_from:
            check_parent(parent := parent or open_model(config.init_from), record)
        elif config.pretrained:
            pretrained = read_weights(config.pretrained)(trainer.detector.architecture.backbone)
        state = trainer.initial_state(pretrained, parent)
    if int(state.step) == config.steps:
        return state
    check_division(trainer, state)
    record, seen = with_ancestry(record, protocol.seen(), parent, workdir)
    if config.init_from:
        refuse_leak(protocol.test, record.data, seen)  # now counting what a parent saw
    hosts.wait_for_all("reading the workdir")
    if hosts.is_first():
        write_record(workdir, record, seen)
    return state


@contextmanager
def _memory_advice(trainer: Trainer) -> Iterator[None]:
    try:
        yield
    except (jax.errors.JaxRuntimeError, MemoryError) as error:
        if not isinstance(error, MemoryError) and "RESOURCE_EXHAUSTED" not in str(error):
            raise
        images, remedy = trainer.images_on_a_device, "choose a smaller model"
        if (in_a_part := math.ceil(images / trainer.step.micro_batches)) > 1:
            remedy = f"pass --config.micro_batches={math.ceil(images / (in_a_part - 1))}"
        raise UserError(f"The device ran out of memory. To use less, {remedy}.") from error


def _resolved(config: ConfigDict, protocol: Protocol, kept: dict[str, Any]) -> ConfigDict:
    of_epochs = math.ceil(config.epochs * len(protocol.labelled) / config.batch_size)
    resolved = {"aus": protocol.aus, "data_dir": str(Path(config.data_dir).resolve())}
    return with_values(config, resolved | METHODS[config.method].length(config, of_epochs) | kept)


def _announcement(trainer: Trainer, protocol: Protocol, workdir: Path, start: int) -> str:
    config, labelled, unlabelled = trainer.config, protocol.labelled, protocol.unlabelled
    data = f"{len(labelled):,} labelled frames of {labelled.dataset.name}"
    if unlabelled is not None:
        data += f" and {len(unlabelled):,} unlabelled of {unlabelled.dataset.name}"
    seen = sum(len(phase.steps) * phase.sampler.size for phase in trainer.phases)
    lines = [
        f"{'Resuming' if start else 'Training'} {config.method} in {workdir}, "
        f"from step {start:,} to {config.steps:,} ({seen / len(labelled):.2f} epochs in all)",
        f"AUs {' '.join(map(str, config.aus))}; {data}",
        f"{jax.device_count()} x {jax.devices()[0].device_kind} on {jax.process_count()} host(s), "
        f"{np.dtype(trainer.detector.numerics.operands).name}; {config.optimiser.name} at "
        f"a rate of {config.optimiser.learning_rate:g}",
    ]
    if {"epochs", "steps"} <= assigned(config):
        lines.append("Both epochs and steps were given: steps sets the length.")
    if protocol.twins:
        lines.append(f"Left out for having a picture of the test split: {some_of(protocol.twins)}.")
    if not protocol.validation:
        lines.append("There is no validation split: validation F1 is measured on training frames.")
    return "\n".join(lines)
