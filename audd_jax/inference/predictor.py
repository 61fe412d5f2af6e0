"""`audd_jax.load`: a trained model that codes photos, videos and arrays."""

import itertools
import os
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

import jax
import numpy as np
import pandas as pd

from audd_jax import builtin
from audd_jax.evaluation.scoring import Scorer
from audd_jax.inference.detections import Detection, Observation
from audd_jax.inference.inputs import Input, Source, list_inputs
from audd_jax.inference.observing import Observed, Observer, observe_given_crops
from audd_jax.inference.table import Rows
from audd_jax.inference.visibility import HIDES, hidden_parts, visibility_check
from audd_jax.models.preprocessing import probabilities
from audd_jax.ops.numerics import PRECISIONS, choose_numerics
from audd_jax.workdir.exported import open_model
from audd_jax.workdir.trained_model import TrainedModel
from data_pipelines.aus import au_name
from data_pipelines.errors import UserError, escaped
from data_pipelines.faces.geometry import ALIGNMENT, AS_GIVEN
from data_pipelines.progress import progress_bar


class Outcome(NamedTuple):
    input: Input
    table: pd.DataFrame  # with an error, the rows before it
    error: Exception | None


def load(
    model: str | os.PathLike[str] = builtin.DETECTOR, precision: str = "float32"
) -> "Predictor":
    """Opens the shipped model, a workdir, an export, or a Hugging Face name (`owner/name`).

    float32 gives the same results on every machine; "auto" takes bfloat16 where that is faster.
    """
    if precision not in PRECISIONS:
        raise UserError(f"precision is {precision!r}; it must be one of {', '.join(PRECISIONS)}.")
    trained = open_model(model)
    detector = trained.detector.clone(numerics=choose_numerics(precision))
    return Predictor(replace(trained, detector=detector))


class Predictor:
    """`apply(params, crops)` is pure: aligned RGB crops [batch, 256, 256, 3] to [batch, aus].

    A network that reads landmarks takes them, [batch, 468, 2], as a third argument.
    """

    def __init__(self, model: TrainedModel) -> None:
        self.aus = tuple(map(au_name, model.record.config.aus))
        self.thresholds = model.thresholds.values
        self.alignment = model.record.alignment
        # On one device: left on all of them, each would compute the same batch.
        self.params = jax.device_put(model.params, jax.local_devices()[0])
        self.apply = partial(probabilities, model.detector)
        self.model = model
        self.crop_side = model.detector.architecture.framed_size

    def predict(
        self,
        inputs: Source | Iterable[Source],
        *,
        fps: float = 30.0,
        aligned: bool = False,
        skip_broken: bool = False,
    ) -> pd.DataFrame:
        """Returns the table of `audd predict` for files, folders and uint8 RGB arrays.

        An array of [frames, height, width, 3] is a video at `fps`. A broken file raises, or with
        `skip_broken` is listed in the table's `attrs["broken"]`.
        """
        sources = [inputs] if isinstance(inputs, str | os.PathLike | np.ndarray) else inputs
        tables = []
        broken: dict[str, str] = {}
        with closing(self.outcomes(list_inputs(sources, fps)[0], aligned=aligned)) as outcomes:
            for source, table, error in outcomes:
                if error and not (skip_broken and isinstance(error, UserError | OSError)):
                    raise error
                broken |= {source.name: str(error)} if error else {}
                tables.append(table)
        table = pd.concat(tables or [self._table("", Rows(), None)], ignore_index=True)
        table.attrs["broken"] = broken
        return table

    __call__ = predict

    def outcomes(
        self, inputs: list[Input], *, aligned: bool = False
    ) -> Generator[Outcome, None, None]:
        """Yields each input's result in turn, so that a caller need not hold them all."""
        crops = CropQueue(self.model, checked=not aligned)
        unscored: list[tuple[Input, Rows, Exception | None]] = []
        with (
            closing(self._observe(aligned)(inputs)) as observed,
            progress_bar(None, "", len(inputs), unit="file", disable=len(inputs) < 2) as progress,
        ):
            for source, observations in observed:
                rows = Rows()
                unscored.append((source, rows, _gather(source, observations, rows, crops)))
                progress.update()
                # Photos wait for each other, to share a batch.
                if source.is_video or len(unscored) == crops.batch_size or source is inputs[-1]:
                    ends = np.cumsum([rows.faces for _, rows, _ in unscored])
                    shares = np.split(crops.drain(), ends[:-1])
                    for (done, rows, error), scores in zip(unscored, shares, strict=True):
                        yield Outcome(done, self._table(done.name, rows, scores), error)
                    unscored = []

    def _table(self, name: str, rows: Rows, scores: np.ndarray | None) -> pd.DataFrame:
        scores = np.empty((0, len(self.aus) + len(HIDES))) if scores is None else scores
        return rows.table(name, scores, self.model.detector.aus, self.thresholds)

    def _observe(self, aligned: bool) -> Callable[[list[Input]], Observed]:
        if self.alignment not in (ALIGNMENT, AS_GIVEN):
            raise UserError(f"This model's alignment, {self.alignment}, is new. Upgrade audd-jax.")
        if aligned and self.alignment != AS_GIVEN:
            raise UserError(
                "This model was trained on faces that audd aligned, so crops from other tools are "
                "aligned again too. Leave out --aligned."
            )
        if not aligned and self.alignment == AS_GIVEN:
            raise UserError(
                "This model was trained on crops prepared with --aligned, so it can't align whole "
                "frames. Give it crops made the same way and add --aligned, or prepare its data "
                "without --aligned and train again."
            )
        return partial(observe_given_crops, self.crop_side) if aligned else self._observer

    @cached_property
    def _observer(self) -> Observer:
        return Observer(self.crop_side)


class CropQueue:
    """Fills batches for the model and the visibility check while more faces are being found.

    Crops that another tool aligned are not `checked`: their parts may lie anywhere.
    """

    def __init__(self, model: TrainedModel, *, checked: bool) -> None:
        self._scorer, self._aus = Scorer(model.detector, model.params), len(model.detector.aus)
        self.batch_size, self._check = self._scorer.batch_size, None
        if checked:
            check = visibility_check()
            self._check = Scorer(check.detector, check.params, batch_size=self.batch_size)
        self._waiting: list[Detection] = []

    def add(self, face: Detection) -> None:
        self._waiting.append(face)
        if len(self._waiting) == self.batch_size:
            self._submit()

    def drain(self) -> np.ndarray:
        """Returns the AUs and then the hidden parts of every face added since the last call."""
        if self._waiting:
            self._submit()
        if not self._scorer.count:
            return np.empty((0, self._aus + len(HIDES)))
        scores = self._scorer.collect()
        if not np.isfinite(scores).all():  # in a table, NaN would read as "not seen"
            raise UserError("The model gives NaN: its training diverged. Train it again.")
        unknown = np.full((len(scores), len(HIDES)), np.nan)
        return np.hstack([scores, hidden_parts(self._check.collect()) if self._check else unknown])

    def _submit(self) -> None:
        faces = list(itertools.islice(itertools.cycle(self._waiting), self.batch_size))
        count, self._waiting = len(self._waiting), []
        crops, landmarks = (
            np.stack([getattr(face, key) for face in faces]) for key in ("crop", "landmarks")
        )
        self._scorer.submit((crops, landmarks), count)
        if self._check:
            self._check.submit((np.stack([face.thumbnail for face in faces]), None), count)


def _gather(
    source: Input, observations: Iterator[Observation], rows: Rows, crops: CropQueue
) -> Exception | None:
    """Queue an input's faces. Its own failure is returned; one of the model's stops everything."""
    total = source.count_frames()
    with progress_bar(None, escaped(source.name), total, unit="frame") as progress:
        while True:
            try:
                seen = next(observations)
            except StopIteration:
                return None
            except Exception as error:
                return error
            rows.add(seen)
            for face in seen.faces.values():
                crops.add(face)
            progress.update()
