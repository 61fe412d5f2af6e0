"""`audd_jax.load`: a trained model that codes photos, videos and arrays."""

import itertools
import os
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, closing
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

import audd_jax
from audd_jax import builtin
from audd_jax.inference.cast import ANYONE, Cast, Who
from audd_jax.inference.detections import Detection, Observation
from audd_jax.inference.inputs import Input, Source, inputs_of
from audd_jax.inference.observing import Observer, observe_given_crops, until_failure
from audd_jax.inference.stream import Stream
from audd_jax.inference.table import Layout, Rows, Table
from audd_jax.inference.visibility import HIDES, hidden_parts, visibility_check
from audd_jax.workdir.folders import find_model, runs_in_8_bits
from audd_jax.workdir.int8 import Int8Model, Int8Scorer, read_int8
from data_pipelines.aus import au_name
from data_pipelines.errors import UserError, escaped
from data_pipelines.faces.geometry import ALIGNMENT, AS_GIVEN
from data_pipelines.progress import is_watched, progress_bar

if TYPE_CHECKING:  # these take longer to import than the command takes to code a photo
    import pandas as pd

    from audd_jax.inference.jax_model import JaxModel

    type Network = Int8Model | JaxModel

PRECISIONS = ("auto", "bfloat16", "float32", "int8")
_MOST_PHOTOS = 128  # that wait for one batch; each may hold a lock, and so an open file
_MOST_SCORES = 512  # that wait in memory


class Outcome(NamedTuple):
    input: Input
    tables: Iterator[Table]  # its table in pieces, to be read before the next outcome
    last_frame: int  # with an error, the last one before it; 0 if there is none
    error: Exception | None


def load(
    model: str | os.PathLike[str] = builtin.DETECTOR, precision: str | None = None
) -> "Predictor":
    """Opens the shipped model, a workdir, an export, or a Hugging Face name (`owner/name`).

    `precision` is by default int8 if the model has 8-bit weights, as the shipped one does, and
    otherwise float32. "auto" is the fastest, which may also be bfloat16.
    """
    if precision not in (None, *PRECISIONS):
        raise UserError(f"precision is {precision!r}; it must be one of {', '.join(PRECISIONS)}.")
    folder = find_model(model)
    if runs_in_8_bits(folder, precision):
        return Predictor(read_int8(folder, str(model)))
    if precision == "int8":
        raise UserError(f"{model} has no 8-bit weights. `audd export --int8 DATASET` makes them.")
    return Predictor(_in_jax(folder, precision or "float32"))


def _in_jax(folder: Path, precision: str) -> "JaxModel":
    from audd_jax.inference.jax_model import JaxModel

    return JaxModel.open(folder, precision)


class Predictor:
    """Made by `load`.

    `apply(params, crops)` is pure: aligned RGB crops [batch, 256, 256, 3] to [batch, aus]. A
    network that reads landmarks takes them, [batch, 468, 2], as a third argument.
    """

    def __init__(self, network: "Network") -> None:
        self.network = network
        self.aus = tuple(map(au_name, network.aus))
        self.thresholds, self.alignment = network.thresholds, network.alignment
        self.crop_side = network.crop_side
        self._layout = Layout(network.aus, self.thresholds)

    @property
    def apply(self) -> Any:
        return self._differentiable.apply

    @property
    def params(self) -> Any:
        return self._differentiable.params

    @cached_property
    def _differentiable(self) -> "JaxModel":
        if isinstance(self.network, Int8Model):
            return _in_jax(self.network.folder, "float32")
        return self.network

    def predict(
        self,
        inputs: Source | Iterable[Source],
        *,
        fps: float | None = None,
        face: str | None = None,
        people: int | None = None,
        aligned: bool = False,
        skip_broken: bool = False,
    ) -> "pd.DataFrame":
        """Returns the table of `audd predict` for files, folders, PIL images and uint8 arrays.

        Arrays are RGB. OpenCV gives BGR, so pass it `frame[..., ::-1]`. With `fps`, any iterable
        of frames is one video; without, each is a photo. An array of [frames, height, width, 3]
        is always a video, by default of 30 frames a second.

        `face` and `people` are the command's `--face` and `--people`. A broken file raises, or
        with `skip_broken` is listed in the table's `attrs["broken"]`.
        """
        import pandas as pd

        tables = [self._layout.table("", np.empty(0), np.empty(0))]
        broken: dict[str, str] = {}
        who, listed = Who.of(face, people), inputs_of(inputs, fps)
        total = len(listed) if isinstance(listed, list) else None
        with closing(self.outcomes(listed, who, aligned)) as outcomes:
            shown = progress_bar(outcomes, "", total, unit="input", disable=total == 1)
            for source, pieces, _, error in shown:
                if error and not (skip_broken and isinstance(error, UserError | OSError)):
                    raise error
                broken |= {source.name: str(error)} if error else {}
                tables += pieces
        table = pd.concat([table.as_frame() for table in tables], ignore_index=True)
        table.attrs["broken"] = broken
        return table

    __call__ = predict

    def stream(
        self, *, face: str | None = None, people: int | None = None, aligned: bool = False
    ) -> Stream:
        """Returns a function from a live RGB frame and its time in seconds to that frame's rows."""
        who = Who.of(face, people)
        self._check_alignment(who, aligned)
        score = partial(self._score_at_once, checked=not aligned)
        return Stream(score, self._layout, who, self.crop_side, aligned=aligned)

    def describe(self) -> dict[str, Any]:
        """Returns what the note beside a table says of the model."""
        return {
            "version": audd_jax.__version__,
            "thresholds": dict(zip(self.aus, map(float, self.thresholds), strict=True)),
            "model_sha256": self.network.sha256(),
            "precision": self.network.precision,
        }

    def outcomes(
        self,
        inputs: Iterable[Input],
        who: Who = ANYONE,
        aligned: bool = False,
        folder: Path | None = None,
    ) -> Generator[Outcome, None, None]:
        """Yields each input's result in turn. A long one waits in a nameless file in `folder`."""
        self._check_alignment(who, aligned)
        crops = CropQueue(self.network, checked=not aligned)
        waiting: list[tuple[Input, Rows, Cast, Exception | None]] = []
        # Inputs are read ahead, so a failure of the list itself would be blamed on one of them.
        failures: list[Exception] = []
        listed = until_failure(iter(inputs), failures)

        def finished() -> Iterator[Outcome]:
            crops.flush()
            for source, rows, cast, error in waiting:
                tables = rows.tables(source.name, cast.face_ids())
                yield Outcome(source, tables, rows.last_frame, error)
            waiting.clear()
            open_rows.close()

        observed = (
            observe_given_crops(self.crop_side, listed)
            if aligned
            else self._observer(listed, who.region)
        )
        with closing(observed), ExitStack() as open_rows:
            for source, observations in observed:
                if source.is_video:
                    yield from finished()
                rows, cast = open_rows.enter_context(closing(Rows(self._layout, folder))), Cast(who)
                error = _gather(source, observations, rows, cast, crops)
                waiting.append((source, rows, cast, error))
                # Photos wait for each other, to share a batch.
                if source.is_video or len(waiting) == min(crops.batch_size, _MOST_PHOTOS):
                    yield from finished()
            yield from finished()
        if failures:
            raise failures[0]

    def _score_at_once(self, faces: list[Detection], *, checked: bool) -> np.ndarray:
        """Scores faces one by one, so that none waits for a batch to fill."""
        if not faces:
            return np.empty(0)
        scores = [self.network.score(face.crop[None], face.landmarks[None]) for face in faces]
        thumbnails = np.stack([face.thumbnail for face in faces])
        checks = visibility_check().score(thumbnails) if checked else None
        return _with_hidden_parts(np.vstack(scores), checks)

    def _check_alignment(self, who: Who, aligned: bool) -> None:
        if aligned and who != ANYONE:
            raise UserError(
                "--aligned takes each picture as one face; leave out --face and --people"
            )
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

    @cached_property
    def _observer(self) -> Observer:
        return Observer(self.crop_side)


class CropQueue:
    """Fills batches for the model and the visibility check while more faces are being found.

    Crops that another tool aligned are not `checked`: their parts may lie anywhere.
    """

    def __init__(self, network: "Network", *, checked: bool) -> None:
        self._scorer = network.scorer()
        self._check = Int8Scorer(visibility_check()) if checked else None
        self.batch_size = self._scorer.batch_size
        self._waiting: list[Detection] = []
        self._owners: list[Rows] = []

    def add(self, face: Detection, rows: Rows) -> None:
        self._waiting.append(face)
        self._owners.append(rows)
        if len(self._waiting) == self.batch_size:
            self._submit()
            if len(self._owners) >= _MOST_SCORES:
                self.flush()

    def flush(self) -> None:
        """Gives the scores of every face added so far to its rows."""
        if self._waiting:
            self._submit()
        if not self._owners:
            return
        checks = self._check.collect() if self._check else None
        scores = _with_hidden_parts(self._scorer.collect(), checks)
        for rows, face_scores in zip(self._owners, scores, strict=True):
            rows.add_scores(face_scores)
        self._owners = []

    def _submit(self) -> None:
        faces = list(itertools.islice(itertools.cycle(self._waiting), self.batch_size))
        count, self._waiting = len(self._waiting), []
        crops, landmarks = (
            np.stack([getattr(face, key) for face in faces]) for key in ("crop", "landmarks")
        )
        self._scorer.submit((crops, landmarks), count)
        if self._check:
            self._check.submit((np.stack([face.thumbnail for face in faces]), None), count)


def _with_hidden_parts(scores: np.ndarray, checks: np.ndarray | None) -> np.ndarray:
    if not np.isfinite(scores).all():  # in a table, NaN would read as "not seen"
        raise UserError("The model gives NaN: its training diverged. Train it again.")
    unknown = np.full((len(scores), len(HIDES)), np.nan)
    return np.hstack([scores, unknown if checks is None else hidden_parts(checks)])


def _gather(
    source: Input, observations: Iterator[Observation], rows: Rows, cast: Cast, crops: CropQueue
) -> Exception | None:
    """Queue an input's faces. Its own failure is returned; one of the model's stops everything."""
    total = source.count_frames() if is_watched() else None
    with progress_bar(None, escaped(source.name), total, unit="frame") as progress:
        while True:
            try:
                seen = next(observations)
            except StopIteration:
                return None
            except Exception as error:
                return error
            rows.add(seen)
            cast.add(seen.faces)
            for face in seen.faces.values():
                crops.add(face, rows)
            progress.update()
