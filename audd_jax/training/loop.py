"""The one training loop. It knows nothing of any particular method."""

import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial

import jax
import numpy as np
from tqdm import tqdm

from audd_jax.evaluation.health import collapse_warning
from audd_jax.evaluation.protocol import Protocol
from audd_jax.methods.interface import State
from audd_jax.training.held_out import try_on_validation, validate
from audd_jax.training.meter import Meter
from audd_jax.training.programs import Programs
from audd_jax.training.trainer import Trainer, checkpoint_items
from audd_jax.workdir.checkpoints import Checkpoints
from audd_jax.workdir.logs import Logs, Row
from data_pipelines.batches import prefetch
from data_pipelines.errors import UserError

_SAMPLED_STEPS = 64  # searched for the programs that a run needs


class Stopped(UserError):
    """The process was asked to end."""


def run_loop(
    trainer: Trainer, protocol: Protocol, state: State, checkpoints: Checkpoints, logs: Logs
) -> None:
    config, start = trainer.config, int(state.step)
    feed = trainer.feed(protocol)
    batches = feed.batches(trainer.method.plan, config.steps)
    held_out = partial(try_on_validation, feed, protocol.validation, trainer.loss)
    programs = Programs(trainer.step)
    with closing(prefetch(batches[start:])) as stream, _stop_requests() as stop:
        print("Compiling (once; later runs reuse the result) ...", file=sys.stderr)
        # All at once: they compile in parallel, and one that cannot run fails now, not in an hour.
        sampled = np.linspace(start, config.steps - 1, _SAMPLED_STEPS).astype(int).tolist()
        kinds = {jax.tree.structure(trainer.orders(step)): step for step in sampled}
        programs.prepare(state, [(trainer.orders(step), batches[step]) for step in kinds.values()])
        meter = Meter()
        with _progress_bar(start, config.steps) as progress:
            for step, pixels in enumerate(stream, start + 1):
                orders = trainer.orders(step - 1)
                state, metrics = programs.run(state, orders, pixels)
                meter.add(step, metrics, feed.images(orders.plan))
                progress.update()
                with meter.paused():
                    state, findings = trainer.method.review(state, step, held_out)
                stopping = stop.is_set()
                due = step % config.checkpoint_every == 0 or step == config.steps
                if not (due or stopping or findings or step % config.log_every == 0):
                    continue
                row = {"step": step, "learning_rate": float(orders.learning_rate)}
                row |= meter.summarise() | findings
                if due:
                    row |= validate(trainer.detector, protocol, state, config.validation_frames)
                logs.write(row)
                progress.set_postfix_str(_summary(logs.rows), refresh=False)
                if due and (warning := collapse_warning(logs.rows, config.steps)):
                    progress.write(f"WARNING: {warning}", file=sys.stderr)
                if due or stopping:
                    checkpoints.save(step, checkpoint_items(state), row.get("selection_f1"))
                    meter.restart_clock()
                if stopping and step < config.steps:
                    raise Stopped(f"Stopped and saved at step {step}. The same command resumes.")


def _progress_bar(start: int, steps: int) -> tqdm:
    interval = 0.2 if sys.stderr.isatty() else 30  # a cluster's log should stay readable
    return tqdm(initial=start, total=steps, desc="training", unit="step", mininterval=interval)


def _summary(rows: list[Row]) -> str:
    text = f"AU loss {rows[-1]['au_loss']:.3f}, {rows[-1]['images_per_second']:.1f} images/s"
    validated = next((row for row in reversed(rows) if "validation_f1" in row), None)
    return text if validated is None else f"{text}, validation F1 {validated['validation_f1']:.1f}"


@contextmanager
def _stop_requests() -> Iterator[threading.Event]:
    """Set by SIGTERM, which is how a scheduler gives notice."""
    requested = threading.Event()
    previous = signal.signal(signal.SIGTERM, lambda *_: requested.set())
    try:
        yield requested
    finally:
        signal.signal(signal.SIGTERM, previous)
