"""Two domains of drawn faces that differ in people, light, camera and AU rates."""

import sys
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import pandas as pd

from data_pipelines.aus import au_name
from data_pipelines.drawn.face import AUS, SIZE, draw_face, random_person
from data_pipelines.importers.manifest import list_frames
from data_pipelines.storage.dataset import is_prepared

SUBJECTS = {"train": 24, "val": 6, "test": 10}
FRAMES_PER_SUBJECT = 25


@dataclass(frozen=True)
class Domain:
    seed: int
    rates: tuple[float, ...]  # of AUS
    background: tuple[int, int, int]
    light: tuple[float, float, float]  # gain per colour
    side_shade: float
    blur: float
    noise: float
    tilt: float  # degrees


DOMAINS = {
    "drawn_studio": Domain(1, (0.3, 0.3, 0.3, 0.4, 0.5), (60, 90, 170), (1, 1, 1), 0.1, 0.6, 2, 3),
    "drawn_webcam": Domain(
        2, (0.2, 0.2, 0.25, 0.25, 0.3), (150, 140, 110), (0.8, 0.7, 0.55), 0.4, 2.0, 9, 6
    ),
}


def draw_if_missing(data_dir: Path, names: Iterable[str]) -> None:
    for name in names:
        if name in DOMAINS and not is_prepared(data_dir / name):
            print(f"Drawing {name} into {data_dir}", file=sys.stderr)
            with tempfile.TemporaryDirectory() as scratch:
                from data_pipelines.preparation.prepare import prepare  # loads TFDS, which is slow

                manifest = draw_manifest(DOMAINS[name], Path(scratch))
                prepare(list_frames(manifest), data_dir, name, aligned=True)


def draw_manifest(domain: Domain, folder: Path, frames: int = FRAMES_PER_SUBJECT) -> Path:
    """Write the pictures and their `labels.csv`."""
    rng = np.random.default_rng(domain.seed)
    splits = [split for split, count in SUBJECTS.items() for _ in range(count)]
    rows = []
    for subject, split in enumerate(splits):
        person = random_person(rng)
        for frame in range(frames):
            present = rng.uniform(size=len(AUS)) < domain.rates
            strengths = np.where(present, rng.uniform(0.6, 1, len(AUS)), rng.uniform(0, 0.15))
            action = dict(zip(AUS, strengths, strict=True))
            picture = _photograph(
                draw_face(person, action, np.array(domain.background)), domain, rng
            )
            path = f"{subject}-{frame}.bmp"
            cv2.imencode(".bmp", picture[..., ::-1])[1].tofile(folder / path)
            labels = dict(zip(map(au_name, AUS), present.astype(int), strict=True))
            rows.append({"path": path, "subject": f"s{subject:02d}", "split": split} | labels)
    pd.DataFrame(rows).to_csv(folder / "labels.csv", index=False)
    return folder / "labels.csv"


def _photograph(face: np.ndarray, domain: Domain, rng: np.random.Generator) -> np.ndarray:
    pose = cv2.getRotationMatrix2D(
        (SIZE / 2, SIZE / 2), rng.uniform(-domain.tilt, domain.tilt), rng.uniform(0.95, 1.05)
    )
    posed = cv2.warpAffine(face, pose, (SIZE, SIZE), borderMode=cv2.BORDER_REPLICATE)
    shade = 1 + rng.uniform(-1, 1) * domain.side_shade * np.linspace(-1, 1, SIZE)
    light = (rng.uniform(0.8, 1.05) * np.outer(shade, domain.light)).astype(np.float32)
    grain = domain.noise * rng.standard_normal((SIZE, SIZE, 1), np.float32)
    return np.clip(cv2.GaussianBlur(posed, (0, 0), domain.blur) * light + grain, 0, 255).astype(
        "u1"
    )
