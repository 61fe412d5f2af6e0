"""The one training loop. It knows nothing of any particular method."""

import sys
from contextlib import closing

import grain
import jax
import numpy as np
from tqdm import tqdm

from audd_jax import hosts
from audd_jax.evaluation.health import collapse_warning
from audd_jax.evaluation.protocol import Protocol
from audd_jax.methods.interface import State, model_params
from audd_jax.training.held_out import Trials
from audd_jax.training.meter import Meter
from audd_jax.training.programs import Programs
from audd_jax.training.stopping import stop_requests
from audd_jax.training.trainer import Trainer, checkpoint_items
from audd_jax.workdir.checkpoints import SCORE
from audd_jax.workdir.logs import Logs, Row
from audd_jax.workdir.saver import Saver
from data_pipelines.batches import prefetch

_SAMPLED_STEPS = 64  # searched for the programs that a run needs


def run_loop(trainer: Trainer, protocol: Protocol, state: State, saver: Saver, logs: Logs) -> None:
    config, start, feed = trainer.config, int(state.step), trainer.feed(protocol)
    batches = feed.batches(trainer.method.plan, config.steps)
    held_out = Trials(feed, protocol, trainer.loss, config.validation_frames)
    programs, meter = _compile(trainer, state, batches), Meter()
    with (
        closing(prefetch(batches[start:])) as stream,
        stop_requests() as should_stop,
        _progress_bar(start, config.steps) as progress,
    ):
        for step, pixels in enumerate(stream, start + 1):
            orders = trainer.orders(step - 1)
            state, metrics = programs.run(state, orders, pixels)
            meter.add(step, metrics, feed.images(orders.plan))
            progress.update()
            with meter.paused():
                state, findings = trainer.method.review(state, step, held_out)
            saver.wait(0)
            stopping = should_stop(step)
            due = step % config.checkpoint_every == 0 or step == config.steps
            if not (due or stopping or findings or step % config.log_every == 0):
                continue
            row = {"step": step, "learning_rate": float(orders.learning_rate)}
            row |= meter.summarise() | findings
            model, estimates = model_params(state.params), config.estimate_thresholds
            thresholds = held_out.thresholds(model) if estimates and (due or stopping) else None
            if due:
                row |= held_out.validate(model, thresholds)
                stopping = stopping or (jax.process_count() == 1 and should_stop(step))
            logs.write(row)
            progress.set_postfix_str(_summary(logs.rows), refresh=False)
            if due and (warning := collapse_warning(logs.rows, config.steps)):
                progress.write(f"WARNING: {warning}", file=sys.stderr)
            if due or stopping:
                saver.save(step, checkpoint_items(state), row.get(SCORE), thresholds)
                meter.restart_clock()
            if stopping:
                break
        saver.wait()
    if step < config.steps:
        raise hosts.Stopped(f"Stopped and saved at step {step}. The same command resumes.")


def _compile(trainer: Trainer, state: State, batches: grain.MapDataset) -> Programs:
    """All at once: they compile in parallel, and a step that cannot run fails now, not later."""
    print("Compiling (once; later runs reuse the result) ...", file=sys.stderr)
    sampled = np.linspace(int(state.step), len(batches) - 1, _SAMPLED_STEPS).astype(int).tolist()
    kinds = {jax.tree.structure(trainer.orders(step)): step for step in sampled}
    programs = Programs(trainer.step)
    programs.prepare(state, [(trainer.orders(step), batches[step]) for step in kinds.values()])
    return programs


def _progress_bar(start: int, steps: int) -> tqdm:
    return tqdm(
        initial=start,
        total=steps,
        desc="training",
        unit="step",
        mininterval=0.2 if sys.stderr.isatty() else 30,  # a cluster's log should stay readable
        disable=not hosts.is_first(),
    )


def _summary(rows: list[Row]) -> str:
    text = f"AU loss {rows[-1]['au_loss']:.3f}, {rows[-1]['images_per_second']:.1f} images/s"
    validated = next((row for row in reversed(rows) if "validation_f1" in row), None)
    return text if validated is None else f"{text}, validation F1 {validated['validation_f1']:.1f}"
