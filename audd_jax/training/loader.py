"""Each step's batch, as its phase asks for it."""

from collections.abc import Sequence

import grain
import jax
import numpy as np

from audd_jax.devices import divide, own_share
from audd_jax.evaluation.scoring import read_faces
from audd_jax.methods.phase import Phase
from audd_jax.protocol import Frames
from data_pipelines.aus import UNKNOWN
from data_pipelines.sampling import shuffled


def load_batches(
    phases: Sequence[Phase], labelled: Frames, unlabelled: Frames | None, micro_batches: int
) -> grain.MapDataset:
    """Returns each step's batch on the devices, by step, so that `batches[step:]` resumes exactly.

    A batch has "labelled" and "labels", and "landmarks" and "unlabelled" where they are needed.
    The labels of `unlabelled` are never read.
    """
    detector, seed = phases[0].detector, phases[0].seed
    labels, parts = labelled.labels(detector.aus), jax.device_count() * micro_batches
    samplers = [phase.sampler.over(labelled, seed) for phase in phases]
    targets = [shuffled(len(unlabelled or [0]), each.sampler.size, 2 * seed + 1) for each in phases]

    def load(step: int) -> dict[str, np.ndarray]:
        index = phase_index(phases, step)
        drawn, whole = samplers[index](step), parts * phases[index].sampler.group
        # A group is never split, so groups without labels are added until they divide.
        slots = own_share(np.arange(-(-len(drawn) // whole) * whole))
        chosen, padding = drawn[slots % len(drawn)], slots >= len(drawn)
        batch = {"labels": np.where(padding[:, None], np.int8(UNKNOWN), labels[chosen])}
        batch["labelled"], batch["landmarks"] = read_faces(detector, labelled.where(chosen))
        if phases[index].adapts and unlabelled is not None:
            frames = unlabelled.where(own_share(targets[index](step)))
            batch["unlabelled"], _ = read_faces(detector, frames)
        return batch

    return grain.MapDataset.range(phases[-1].steps.stop).map(load).map(divide)


def phase_index(phases: Sequence[Phase], step: int) -> int:
    return next(index for index, phase in enumerate(phases) if step in phase.steps)
