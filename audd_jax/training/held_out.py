"""Scoring during training: the model's F1 and thresholds, and what a method asks to have tried."""

from contextlib import closing
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import jax
import numpy as np
from jaxtyping import Array
from scipy.special import expit
from tqdm import tqdm

from audd_jax.devices import AXIS
from audd_jax.evaluation.metrics import always_present_f1, f1_scores, mean_over_aus
from audd_jax.evaluation.mixture import fit_mixture
from audd_jax.evaluation.protocol import Protocol
from audd_jax.evaluation.scoring import central_view, score_frames
from audd_jax.evaluation.splits import Frames
from audd_jax.methods.interface import Batch, Faces, Plan, Predict
from audd_jax.methods.losses import AuLoss
from audd_jax.models.detector import Detector
from audd_jax.models.parameters import Params
from audd_jax.training.feed import Feed
from audd_jax.workdir.checkpoints import SCORE
from audd_jax.workdir.logs import Row
from audd_jax.workdir.trained_model import THRESHOLD
from data_pipelines.batches import prefetch
from data_pipelines.errors import UserError

_MIXTURE_FRAMES = 2048  # of each domain: 40 examples of an AU that is present in 2%


@dataclass(frozen=True)
class Trials:
    """A run's `HeldOut`."""

    feed: Feed
    protocol: Protocol
    loss: AuLoss
    most_frames: int  # of the labelled dataset, each time that it is scored

    def __call__(
        self, predict: Predict, params: dict[str, Params], plan: Plan, batches: int
    ) -> float | None:
        """Every call draws the same batches."""
        feed = replace(self.feed, labelled=self.protocol.validation, micro_batches=1)
        if not feed.can_serve(plan):
            return None
        program = _on_all_devices(predict, feed.detector, self.loss)
        with closing(prefetch(feed.batches(lambda _: plan, batches))) as stream:
            shown = tqdm(stream, "validating", batches, leave=False, unit="batch", delay=2)
            results = [jax.device_get(program(params, pixels)) for pixels in shown]
        logits, labels = np.stack(results, axis=1).reshape(2, -1, len(feed.detector.aus))
        return float(mean_over_aus(f1_scores(labels, expit(logits) >= THRESHOLD)))

    def thresholds(self, model: Params) -> tuple[float, ...]:
        assert self.protocol.unlabelled is not None
        source = self._watched.at_most(_MIXTURE_FRAMES)
        target = self.protocol.unlabelled.at_most(_MIXTURE_FRAMES)
        labels = source.labels(self.protocol.aus)
        mixture = fit_mixture(self._score(model, source), labels, self._score(model, target))
        return mixture.thresholds()

    def validate(self, model: Params, thresholds: tuple[float, ...] | None) -> Row:
        """`thresholds` are the target's, so only its frames are judged by them."""
        aus, watched, selection = self.protocol.aus, self._watched, self.protocol.selection

        def mean_f1(frames: Frames, thresholds: tuple[float, ...] | None = None) -> float:
            said = self._score(model, frames) >= (thresholds or THRESHOLD)
            return float(mean_over_aus(f1_scores(frames.labels(aus), said)))

        watched = watched.at_most(self.most_frames)
        row = {
            "validation_f1": mean_f1(watched),
            "always_present_f1": float(mean_over_aus(always_present_f1(watched.labels(aus)))),
        }
        return row if selection is None else row | {SCORE: mean_f1(selection, thresholds)}

    @property
    def _watched(self) -> Frames:
        """Without a validation split, training frames still reveal a collapse."""
        return self.protocol.validation or self.protocol.labelled

    def _score(self, model: Params, frames: Frames) -> np.ndarray:
        probabilities = score_frames(self.feed.detector, model, frames)
        if not np.isfinite(probabilities).all():
            raise UserError("The model's outputs are not finite; stopped.")
        return probabilities


@cache
def _on_all_devices(predict: Predict, detector: Detector, loss: AuLoss) -> Any:
    def run(params: dict[str, Params], pixels: dict[str, Array]) -> Any:
        images, centres = central_view(detector, pixels["labelled"], pixels.get("landmarks"))
        batch = Batch(Faces(images, None, centres), pixels["labels"], None, loss)
        return jax.lax.all_gather(predict(params, batch), AXIS)

    return jax.pmap(run, AXIS, in_axes=(None, 0), out_axes=None)
