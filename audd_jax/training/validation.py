"""Scoring during training: the model's F1 and thresholds, and what a phase asks for."""

from contextlib import closing
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import jax
import numpy as np
from jaxtyping import Array
from scipy.special import expit

from audd_jax.devices import AXIS
from audd_jax.evaluation.health import check_health
from audd_jax.evaluation.metrics import always_present_f1, mean_f1, mean_over_aus
from audd_jax.evaluation.scoring import score_frames
from audd_jax.methods.losses import AuLoss
from audd_jax.methods.phase import Batch, Faces, Phase, Predict
from audd_jax.models.detector import Detector
from audd_jax.models.parameters import Params
from audd_jax.models.preprocessing import central_view
from audd_jax.protocol import Frames, Protocol
from audd_jax.thresholds import THRESHOLD, fit_mixture
from audd_jax.training.loader import load_batches
from audd_jax.workdir.checkpoints import SCORE
from audd_jax.workdir.logs import Row
from data_pipelines.batches import prefetch
from data_pipelines.errors import UserError
from data_pipelines.progress import progress_bar

_HEALTH_FRAMES = 400
_MIXTURE_FRAMES = 2048  # of each domain: 40 examples of an AU that is present in 2%


@dataclass(frozen=True)
class Validation:
    detector: Detector
    protocol: Protocol
    loss: AuLoss
    most_frames: int  # of the labelled dataset, each time that it is scored

    def scores(self, model: Params, thresholds: tuple[float, ...]) -> Row:
        """Any `thresholds` are the target's, so only its frames are judged by them."""
        aus, selection = self.protocol.aus, self.protocol.selection
        watched = self._watched.at_most(self.most_frames)
        row = {
            "validation_f1": mean_f1(watched.labels(aus), self.score(model, watched) >= THRESHOLD),
            "always_present_f1": float(mean_over_aus(always_present_f1(watched.labels(aus)))),
        }
        if selection is not None:
            predicted = self.score(model, selection) >= (thresholds or THRESHOLD)
            row[SCORE] = mean_f1(selection.labels(aus), predicted)
        return row

    def health(self, model: Params, thresholds: tuple[float, ...]) -> Row:
        """Returns the signs of a collapse on the target, which the source's F1 would not show."""
        if self.protocol.unlabelled is None:
            return {}
        domains = (
            part.at_most(_HEALTH_FRAMES) for part in (self._watched, self.protocol.unlabelled)
        )
        signs = check_health(self.detector, model, thresholds or [THRESHOLD], *domains).signs
        return dict(zip(("target_response", "target_commonest"), signs, strict=True))

    def estimate_thresholds(self, model: Params) -> tuple[float, ...]:
        assert self.protocol.unlabelled is not None
        source = self._watched.at_most(_MIXTURE_FRAMES)
        target = self.score(model, self.protocol.unlabelled.at_most(_MIXTURE_FRAMES))
        labels = source.labels(self.protocol.aus)
        return fit_mixture(self.score(model, source), labels, target).thresholds()

    def for_phase(self, phase: Phase, predict: Predict, params: Params, count: int) -> float | None:
        """Serves as the phase's `Validate`. Every call draws the same batches."""
        if not (frames := self.protocol.validation):
            return None
        try:
            batches = load_batches([replace(phase, steps=range(count))], frames, None)
        except UserError:
            return None
        program = _on_all_devices(predict, self.detector, self.loss)
        with closing(prefetch(batches)) as stream:
            shown = progress_bar(stream, "validating", count, unit="batch")
            results = [jax.device_get(program(params, batch)) for batch in shown]
        logits, labels = np.stack(results, axis=1).reshape(2, -1, len(self.detector.aus))
        return mean_f1(labels, expit(logits) >= THRESHOLD)

    @property
    def _watched(self) -> Frames:
        """Without a validation split, training frames still reveal a collapse."""
        return self.protocol.validation or self.protocol.labelled

    def score(self, model: Params, frames: Frames) -> np.ndarray:
        probabilities = score_frames(self.detector, model, frames)
        if not np.isfinite(probabilities).all():
            raise UserError("The model's outputs are not finite; stopped.")
        return probabilities


@cache
def _on_all_devices(predict: Predict, detector: Detector, loss: AuLoss) -> Any:
    def run(params: Params, batch: dict[str, Array]) -> Any:
        images, landmarks = central_view(detector, batch["labelled"], batch["landmarks"])
        faces = Batch(Faces(images, None, landmarks), batch["labels"], None, loss)
        return jax.lax.all_gather(predict(params, faces), AXIS)

    return jax.pmap(run, AXIS, in_axes=(None, 0), out_axes=None)
