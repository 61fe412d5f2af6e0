"""What `audd summarise --baseline` does to F1 on the rig's subjects and on London's pairs.

python -m benchmarks.resting_face DATA_DIR

DATA_DIR holds the prepared datasets studio, lab, social and london. Each subject's pictures stand
for one recording. They are in no order of time, so they are decided one by one, without events.
"""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from audd_jax.evaluation.metrics import f1_scores, f1_where_defined, mean_over_aus, outcomes
from audd_jax.evaluation.scoring import score_frames
from audd_jax.protocol import Frames
from audd_jax.startup import tune_process
from audd_jax.summaries.resting import own_threshold, resting_level
from audd_jax.thresholds import best_threshold, logits_of
from audd_jax.workdir.exported import open_model
from audd_jax.workdir.trained_model import TrainedModel
from data_pipelines.storage.dataset import open_dataset

RIG, RIG_AUS = ("studio", "lab", "social"), (1, 2, 4, 6, 12)
NEUTRAL_PICTURES = 5  # set aside as each subject's neutral trial, and never scored
BASELINES = ("none", "recording", "neutral trial")


class Subject(NamedTuple):
    logits: np.ndarray
    labels: np.ndarray
    neutral: np.ndarray  # logits
    thresholds: np.ndarray

    def decisions(self, baseline: str) -> np.ndarray:
        rest = {"none": self.logits[:0], "recording": self.logits, "neutral trial": self.neutral}
        levels = [resting_level(au, is_neutral=baseline != "recording") for au in rest[baseline].T]
        return self.logits >= list(map(own_threshold, self.thresholds, levels))

    def smiling_throughout(self) -> "Subject":
        smiles = self.labels[:, RIG_AUS.index(12)] == 1
        return self._replace(logits=self.logits[smiles], labels=self.labels[smiles])


def scored(model: TrainedModel, data_dir: Path, name: str) -> tuple[Frames, np.ndarray]:
    dataset = open_dataset(data_dir, name)
    frames = Frames(dataset, np.arange(len(dataset.frames)))
    return frames, score_frames(model.detector, model.params, frames)


def rig_subjects(model: TrainedModel, data_dir: Path) -> dict[str, list[Subject]]:
    """Returns the test subjects, under the model's thresholds and under calibrated ones."""
    columns = [model.detector.aus.index(au) for au in RIG_AUS]
    found: dict[str, list[Subject]] = {"shipped": [], "calibrated": []}
    for name in RIG:
        frames, probabilities = scored(model, data_dir, name)
        probabilities, labels = probabilities[:, columns], frames.labels(RIG_AUS)
        logits, is_test = logits_of(probabilities), frames.column("split") == "test"
        thresholds = {
            "shipped": np.array(model.thresholds.values)[columns],
            "calibrated": list(map(best_threshold, labels[~is_test].T, probabilities[~is_test].T)),
        }
        at_rest = (frames.labels(frames.dataset.aus) != 1).all(axis=1)
        for subject in np.unique(frames.column("subject")[is_test]):
            own = frames.column("subject") == subject
            neutral = np.flatnonzero(own & at_rest)[:NEUTRAL_PICTURES]
            own[neutral] = False
            for kind, values in thresholds.items():
                cuts = logits_of(np.array(values))
                found[kind].append(Subject(logits[own], labels[own], logits[neutral], cuts))
    return found


def pooled_f1(subjects: list[Subject], baseline: str) -> np.ndarray:
    labels = np.concatenate([subject.labels for subject in subjects])
    return f1_scores(labels, np.concatenate([subject.decisions(baseline) for subject in subjects]))


def own_f1(subject: Subject, baseline: str) -> float:
    counts = outcomes(subject.labels, subject.decisions(baseline)).sum(axis=0)
    occurs = (subject.labels == 1).any(axis=0)
    return float(mean_over_aus(f1_where_defined(counts)[occurs]))


def print_row(title: str, cell: Callable[[str], str]) -> None:
    print(f"| {title} | {' | '.join(map(cell, BASELINES))} |")


def report_rig(kind: str, subjects: list[Subject]) -> None:
    smilers = [subject.smiling_throughout() for subject in subjects]

    def worse(baseline: str) -> str:
        changes = np.array([own_f1(one, baseline) - own_f1(one, "none") for one in subjects])
        return f"{(changes < -1).sum()} of {len(subjects)} (worst {changes.min():.0f})"

    print_row(f"{kind}: mean F1", lambda baseline: f"{pooled_f1(subjects, baseline).mean():.1f}")
    print_row(f"{kind}: by AU", lambda baseline: str(pooled_f1(subjects, baseline).round()))
    print_row(f"{kind}: subjects who lose over a point", worse)
    print_row(f"{kind}: AU12, smiling throughout", lambda b: f"{pooled_f1(smilers, b)[-1]:.1f}")


def report_london(model: TrainedModel, data_dir: Path) -> None:
    """A pair is a recording of two frames, whose neutral one is also its neutral trial."""
    frames, probabilities = scored(model, data_dir, "london")
    thresholds, au12 = logits_of(np.array(model.thresholds.values)), model.detector.aus.index(12)
    # These are no part of a posed smile, so that a face which is given one is likely misread.
    unposed = [model.detector.aus.index(au) for au in (1, 2, 4, 5, 15, 17, 43)]
    pairs = []
    for subject in np.unique(frames.column("subject")[frames.column("split") == "test"]):
        own = np.flatnonzero(frames.column("subject") == subject)
        logits = logits_of(probabilities[own[frames.labels([12])[own, 0].argsort()]])
        pairs.append(Subject(logits, np.empty(0), logits[:1], thresholds))

    def faces(pose: int, aus: list[int] | slice) -> Callable[[str], str]:
        def count(baseline: str) -> str:
            if pose == 0 and baseline == "neutral trial":
                return "-"  # the picture would be its own baseline
            found = sum(pair.decisions(baseline)[pose, aus].any() for pair in pairs)
            return f"{found} of {len(pairs)}"

        return count

    print_row("London: smiles found", faces(1, [au12]))
    print_row("London: smiles with AU 1, 2, 4, 5, 15, 17 or 43", faces(1, unposed))
    print_row("London: neutral faces with any AU", faces(0, slice(None)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_dir", type=Path)
    data_dir = parser.parse_args().data_dir
    tune_process()
    model = open_model("builtin")
    print_row("Baseline", str)
    for kind, subjects in rig_subjects(model, data_dir).items():
        report_rig(kind, subjects)
    report_london(model, data_dir)


if __name__ == "__main__":
    main()
