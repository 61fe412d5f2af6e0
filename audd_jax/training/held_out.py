"""Scoring during training: the model's own F1, and a method's trials on validation subjects."""

from contextlib import closing
from dataclasses import replace
from functools import cache
from typing import Any

import jax
import numpy as np
from jaxtyping import Array
from scipy.special import expit
from tqdm import tqdm

from audd_jax.devices import AXIS
from audd_jax.evaluation.metrics import always_present_f1, f1_scores, mean_over_aus
from audd_jax.evaluation.protocol import Protocol
from audd_jax.evaluation.scoring import central_view, score_frames
from audd_jax.evaluation.splits import Frames
from audd_jax.methods.interface import Batch, Faces, Plan, Predict, State, model_params
from audd_jax.methods.losses import AuLoss
from audd_jax.models.detector import Detector
from audd_jax.models.parameters import Params
from audd_jax.training.feed import Feed
from audd_jax.workdir.checkpoints import SCORE
from audd_jax.workdir.logs import Row
from audd_jax.workdir.trained_model import THRESHOLD
from data_pipelines.batches import prefetch
from data_pipelines.errors import UserError


def validate(detector: Detector, protocol: Protocol, state: State, most_frames: int) -> Row:
    def mean_f1(frames: Frames) -> float:
        predicted = score_frames(detector, model_params(state.params), frames)
        if not np.isfinite(predicted).all():
            raise UserError(f"The model's outputs are not finite at step {state.step}; stopped.")
        return float(mean_over_aus(f1_scores(frames.labels(protocol.aus), predicted >= THRESHOLD)))

    # Without a validation split, training frames still reveal a collapse.
    watched = (protocol.validation or protocol.labelled).at_most(most_frames)
    row = {
        "validation_f1": mean_f1(watched),
        "always_present_f1": float(mean_over_aus(always_present_f1(watched.labels(protocol.aus)))),
    }
    return row if protocol.selection is None else row | {SCORE: mean_f1(protocol.selection)}


def try_on_validation(
    training: Feed,
    validation: Frames,
    loss: AuLoss,
    predict: Predict,
    params: dict[str, Params],
    plan: Plan,
    batches: int,
) -> float | None:
    """A `HeldOut`, once the first three are given. Every call draws the same batches."""
    feed = replace(training, labelled=validation, micro_batches=1)
    if not feed.can_serve(plan):
        return None
    program = _on_all_devices(predict, feed.detector, loss)
    with closing(prefetch(feed.batches(lambda _: plan, batches))) as stream:
        shown = tqdm(stream, "validating", batches, leave=False, unit="batch", delay=2)
        results = [jax.device_get(program(params, pixels)) for pixels in shown]
    logits, labels = np.stack(results, axis=1).reshape(2, -1, len(feed.detector.aus))
    return float(mean_over_aus(f1_scores(labels, expit(logits) >= THRESHOLD)))


@cache
def _on_all_devices(predict: Predict, detector: Detector, loss: AuLoss) -> Any:
    def run(params: dict[str, Params], pixels: dict[str, Array]) -> Any:
        images, centres = central_view(detector, pixels["labelled"], pixels.get("landmarks"))
        batch = Batch(Faces(images, None, centres), pixels["labels"], None, loss)
        return jax.lax.all_gather(predict(params, batch), AXIS)

    return jax.pmap(run, AXIS, in_axes=(None, 0), out_axes=None)
