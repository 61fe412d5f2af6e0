"""Inputs to numbered, aligned faces, on several threads: the face networks release the lock."""

import itertools
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from functools import partial
from typing import NoReturn

from audd_jax.inference.detections import Observation, given_crop
from audd_jax.inference.identities import Identities
from audd_jax.inference.inputs import Frame, Input
from audd_jax.inference.tracking import Scene, Tracker, stretches
from data_pipelines.cores import usable_cores
from data_pipelines.faces.choice import WHOLE_FRAME, Region
from data_pipelines.faces.threads import Lender, started

MOST_THREADS = 4  # each holds a stretch of frames in memory
Job = Callable[[], list[Scene]]
# If an input fails, its iterator gives the frames before the fault and then raises.
Observed = Generator[tuple[Input, Iterator[Observation]], None, None]


class Observer:
    def __init__(self, crop_side: int) -> None:
        self._threads = min(usable_cores(), MOST_THREADS)
        # One more than the threads: the calling thread needs one for the seams.
        self._tracker = Lender(Tracker(crop_side) for _ in range(self._threads + 1))

    def __call__(self, inputs: Iterable[Input], region: Region = WHOLE_FRAME) -> Observed:
        with closing(started(self._jobs(inputs), self._threads, ahead=self._threads)) as futures:
            for source, parts in itertools.groupby(futures, lambda pair: pair[0]):
                yield source, self._observations((future.result() for _, future in parts), region)

    def _jobs(self, inputs: Iterable[Input]) -> Iterator[tuple[Input, Job]]:
        for source in inputs:
            if not source.is_video:
                yield source, partial(self._track, source.frames())  # decoded on the thread
                continue
            failures: list[Exception] = []
            for stretch in stretches(until_failure(source.frames(), failures)):
                yield source, partial(self._track, stretch)
            if failures:
                yield source, partial(_raise, failures[0])

    def _track(self, stretch: Iterable[Frame]) -> list[Scene]:
        with self._tracker() as tracker:
            return tracker.through(stretch)

    def _observations(self, parts: Iterator[list[Scene]], region: Region) -> Iterator[Observation]:
        failures: list[Exception] = []
        identities = Identities()
        for scene in self._joined(until_failure(parts, failures)):
            number, seconds, image, damaged = scene.frame
            tracks = identities.assign(scene.within(region), seconds)
            yield Observation(number, seconds, tracks, damaged, image.shape)
        if failures:
            raise failures[0]

    def _joined(self, parts: Iterable[list[Scene]]) -> Iterator[Scene]:
        earlier: list[Scene] = []
        for later in parts:
            with self._tracker() as tracker:
                tracker.join(earlier, later)
            yield from earlier
            earlier = later
        yield from earlier


def observe_given_crops(crop_side: int, inputs: Iterable[Input]) -> Observed:
    """For pictures that each are one aligned face already."""

    def observation(frame: Frame) -> Observation:
        face = given_crop(frame.image, crop_side)
        return Observation(frame.number, frame.seconds, {0: face}, frame.damaged)

    for source in inputs:
        yield source, map(observation, source.frames())


def until_failure[Item](items: Iterator[Item], failures: list[Exception]) -> Iterator[Item]:
    """Holds an error back, so that the frames before it are still finished."""
    try:
        yield from items
    except Exception as error:
        failures.append(error)


def _raise(error: Exception) -> NoReturn:
    raise error
