"""Each step's batch, as its plan asks for it."""

from collections.abc import Callable
from dataclasses import dataclass

import grain
import jax
import numpy as np

from audd_jax.devices import divide, own_share
from audd_jax.evaluation.scoring import read_faces
from audd_jax.evaluation.splits import Frames
from audd_jax.methods.interface import Plan, Tasks
from audd_jax.models.detector import Detector
from data_pipelines import sampling
from data_pipelines.aus import UNKNOWN

Pixels = dict[str, np.ndarray]  # "labelled" and "labels"; "landmarks" and "unlabelled" if needed


@dataclass(frozen=True)
class Feed:
    detector: Detector
    labelled: Frames
    unlabelled: Frames | None  # its labels are never read
    batch_size: int
    micro_batches: int
    seed: int

    def batches(self, plan_of: Callable[[int], Plan], steps: int) -> grain.MapDataset:
        """Element i is step i's batch, on the devices, so `batches[step:]` resumes exactly."""
        labels = self.labelled.labels(self.detector.aus)
        samplers: dict[Tasks | None, sampling.Sampler] = {}
        targets = sampling.shuffled(len(self.unlabelled or [0]), self.batch_size, 2 * self.seed + 1)

        def load(step: int) -> Pixels:
            plan = plan_of(step)
            if plan.tasks not in samplers:
                samplers[plan.tasks] = self._sampler(plan.tasks)
            drawn = samplers[plan.tasks](step)
            places = own_share(np.arange(self._padded_size(plan.tasks)))
            chosen, padding = drawn[places % len(drawn)], places >= len(drawn)
            pixels, landmarks = read_faces(self.detector, self.labelled.where(chosen))
            known = np.where(padding[:, None], np.int8(UNKNOWN), labels[chosen])
            batch = {"labelled": pixels, "labels": known}
            if landmarks is not None:
                batch["landmarks"] = landmarks
            if plan.adapting and self.unlabelled is not None:
                frames = self.unlabelled.where(own_share(targets(step)))
                batch["unlabelled"], _ = read_faces(self.detector, frames)
            return batch

        return grain.MapDataset.range(steps).map(load).map(divide)

    def images(self, plan: Plan) -> int:
        """How many a step of this plan learns from, in both domains."""
        return plan.tasks.images if plan.tasks else self.batch_size * (1 + plan.adapting)

    def can_serve(self, plan: Plan) -> bool:
        if plan.tasks is None or not plan.tasks.by_subject:
            return len(self.labelled) > 0
        return bool(sampling.frames_by_subject(self.labelled.column("subject"), plan.tasks.size))

    def _sampler(self, tasks: Tasks | None) -> sampling.Sampler:
        if tasks and tasks.by_subject:
            subjects = self.labelled.column("subject")
            return sampling.subject_tasks(subjects, tasks.number, tasks.size, self.seed)
        size = tasks.images if tasks else self.batch_size
        return sampling.shuffled(len(self.labelled), size, 2 * self.seed)

    def _padded_size(self, tasks: Tasks | None) -> int:
        """A task is never split, so tasks without labels are added until they divide."""
        if tasks is None:
            return self.batch_size
        parts = jax.device_count() * self.micro_batches
        return -(-tasks.number // parts) * parts * tasks.size
