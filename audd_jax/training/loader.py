"""Each step's batch, as its phase asks for it."""

import math
from collections.abc import Sequence

import grain
import jax
import numpy as np

from audd_jax.devices import divide, own_share
from audd_jax.evaluation.scoring import Faces, read_faces
from audd_jax.methods.phase import GUESSES, Phase, Sampler
from audd_jax.protocol import Frames
from data_pipelines.aus import UNKNOWN
from data_pipelines.cameras import vary_camera
from data_pipelines.faces.geometry import CROP_SIZE
from data_pipelines.faces.warp import move_points
from data_pipelines.sampling import shuffled


def load_batches(
    phases: Sequence[Phase],
    labelled: Frames,
    unlabelled: Frames | None,
    varied: bool = False,
) -> grain.MapDataset:
    """Returns each step's batch on the devices, by step, so that `batches[step:]` resumes exactly.

    A batch has "labelled" and "labels", and where they are needed "landmarks", "unlabelled" and
    the "places" of those among the phase's targets.
    The labels of `unlabelled` are never read. Padding repeats the first frames, without labels.
    """
    detector, seed = phases[0].detector, phases[0].seed
    labels = labelled.labels(detector.aus)
    samplers = [phase.sampler.over(labelled, seed) for phase in phases]
    pools = [phase.targets(unlabelled) if phase.adapts and unlabelled else None for phase in phases]
    targets = [
        shuffled(len(pool or [0]), phase.sampler.size, 2 * seed + 1)
        for phase, pool in zip(phases, pools, strict=True)
    ]
    guessing = [GUESSES in phase.keeps() for phase in phases]

    def faces(frames: Frames, slots: np.ndarray, *draw: int) -> Faces:
        crops, landmarks = read_faces(detector, frames)
        for row, slot in enumerate(slots if varied else []):
            crops[row], transform = vary_camera(
                crops[row], np.random.default_rng([seed, *draw, slot])
            )
            if landmarks is not None:
                landmarks[row] = move_points(landmarks[row], transform * [[1, 1, CROP_SIZE]])
        return crops, landmarks

    def load(step: int) -> dict[str, np.ndarray]:
        index = phase_index(phases, step)
        drawn = samplers[index](step)
        slots = own_share(np.arange(padded_size(phases[index].sampler)))
        chosen, padding = drawn[slots % len(drawn)], slots >= len(drawn)
        batch = {"labels": np.where(padding[:, None], np.int8(UNKNOWN), labels[chosen])}
        batch["labelled"], batch["landmarks"] = faces(labelled.where(chosen), slots, step, 0)
        if pool := pools[index]:
            places = targets[index](step)[slots % len(drawn)]
            batch["unlabelled"], _ = faces(pool.where(places), slots, step, 1)
            if guessing[index]:
                batch["places"] = np.int32(places)
        return batch

    return grain.MapDataset.range(phases[-1].steps.stop).map(load).map(divide)


def padded_size(sampler: Sampler) -> int:
    """Returns the smallest batch that holds the sampler's and gives each device whole groups."""
    whole = jax.device_count() * sampler.group
    return math.ceil(sampler.size / whole) * whole


def phase_index(phases: Sequence[Phase], step: int) -> int:
    return next(index for index, phase in enumerate(phases) if step in phase.steps)
