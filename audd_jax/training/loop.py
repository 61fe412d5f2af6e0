"""The one training loop. It knows nothing of any particular method."""

import sys
from contextlib import closing
from functools import partial

import grain
import jax
import numpy as np

from audd_jax import hosts
from audd_jax.methods.phase import Domains, State, model_params
from audd_jax.protocol import Protocol
from audd_jax.training.checks import check_division
from audd_jax.training.loader import load_batches
from audd_jax.training.memory import compile_to_fit, memory_limit
from audd_jax.training.meter import Meter
from audd_jax.training.trainer import Trainer, checkpoint_items
from audd_jax.training.validation import Validation
from audd_jax.workdir.checkpoints import SCORE
from audd_jax.workdir.collapse import Collapsed, collapse_warning, fall, validations
from audd_jax.workdir.logs import Logs, Row
from audd_jax.workdir.saver import Saver
from data_pipelines.batches import prefetch
from data_pipelines.progress import is_watched, progress_bar, say

_SAMPLED_STEPS = 64  # searched for the programs that a run needs


def run_loop(
    trainer: Trainer, protocol: Protocol, state: State, saver: Saver, logs: Logs, end: int
) -> None:
    config, start = trainer.config, int(state.step)
    frames = protocol.labelled, protocol.unlabelled
    batches = load_batches(trainer.phases, *frames, config.vary_camera)[:end]
    validation = Validation(trainer.detector, protocol, trainer.loss, config.validation_frames)
    _compile(trainer, state, batches)
    meter = Meter()
    with (
        closing(prefetch(batches[start:])) as stream,
        hosts.stop_requests() as should_stop,
        progress_bar(
            None,
            "training",
            end,
            initial=start,
            unit="step",
            leave=True,
            disable=not hosts.is_first(),
        ) as progress,
    ):
        _log(f"step {start:,} of {end:,}")
        for done, batch in enumerate(stream, start + 1):
            inputs = trainer.inputs(done - 1)
            phase = trainer.phases[inputs.phase]
            if begins := inputs.phase > 0 and done - 1 == phase.steps.start:
                state = trainer.begin(inputs.phase, state)
            if phase.adapts and protocol.unlabelled:
                domains = Domains(protocol.labelled, protocol.unlabelled, validation.score)
                with meter.paused():
                    state = phase.before_step(state, done - 1, domains)
            state, metrics = trainer.step(state, inputs, batch)
            meter.add(done, metrics, phase.sampler.size * (1 + phase.adapts))
            progress.update()
            with meter.paused():
                state, results = phase.after_step(state, done, partial(validation.for_phase, phase))
            results |= {"restarted": 1} if begins and phase.restarts else {}
            saver.wait(0)
            stopping = should_stop(done) or done == end
            due = done % config.checkpoint_every == 0 or done == config.steps
            if not (due or stopping or results or done % config.log_every == 0):
                continue
            row = {"step": done, "learning_rate": float(inputs.learning_rate)}
            row |= meter.summarise() | results
            model, estimates = model_params(state.params), config.estimate_thresholds
            estimated = (
                validation.estimate_thresholds(model) if estimates and (due or stopping) else ()
            )
            if due:
                row |= validation.scores(model, estimated)
                if done == config.steps:
                    row |= validation.health(model, estimated)
                stopping = stopping or (jax.process_count() == 1 and should_stop(done))
            logs.write(row)
            progress.set_postfix_str(_summary(logs.rows), refresh=False)
            _log(f"step {done:,} of {end:,}, {_summary(logs.rows)}")
            if due and (warning := collapse_warning(logs.rows, config.steps)):
                say(f"WARNING: {warning}")
            validated = validations(logs.rows)
            # One fall may be a stumble. Nothing is saved until the run has recovered from it.
            if fall(validated) and (fall(validated[:-1]) or done == end):
                raise Collapsed(
                    f"Stopped at step {done}, since training has collapsed. The last healthy "
                    f"checkpoint, of step {saver.go_back_to_validated()}, is kept."
                )
            if (due or stopping) and not fall(validated):
                saver.save(done, checkpoint_items(state), row.get(SCORE), estimated, validated=due)
            meter.restart_clock()
            if stopping:
                break
        saver.wait()
    if done < end:
        raise hosts.Stopped(
            f"Stopped at step {done}, and saved at step {saver.newest}. The same command resumes."
            if fall(validated)
            else f"Stopped and saved at step {done}. The same command resumes."
        )


def _compile(trainer: Trainer, state: State, batches: grain.MapDataset) -> None:
    """Compiles all at once: in parallel, and so that a step that cannot run fails now."""
    print("Compiling (once; later runs reuse the result) ...", file=sys.stderr)
    sampled = np.linspace(int(state.step), len(batches) - 1, _SAMPLED_STEPS).astype(int).tolist()
    kinds = {jax.tree.structure(trainer.inputs(step)): step for step in sampled}
    examples, first = [(trainer.inputs(at), batches[at]) for at in kinds.values()], trainer.step
    compile_to_fit(trainer, state, examples, memory_limit())
    if trainer.step is not first:
        check_division(trainer, state)


def _log(text: str) -> None:
    """A redirected log gets whole lines in place of the bar."""
    if hosts.is_first() and not is_watched():
        say(f"training: {text}")


def _summary(rows: list[Row]) -> str:
    text = f"AU loss {rows[-1]['au_loss']:.3f}, {rows[-1]['images_per_second']:.1f} images/s"
    validated = next((row for row in reversed(rows) if "validation_f1" in row), None)
    return text if validated is None else f"{text}, validation F1 {validated['validation_f1']:.1f}"
