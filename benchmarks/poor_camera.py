"""Makes the benchmark's fifth pair: python -m benchmarks.poor_camera FAIRFACE_DIR OUT

It writes `good.csv`, a manifest of half of wild's training faces, and `poor.csv`, one of other
people as a poor camera would film them.
"""

import argparse
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from PIL import Image
from tqdm import tqdm

from benchmarks.spoiling import noisy, through_h264
from data_pipelines.faces.choice import LARGEST
from data_pipelines.importers.wild import LABELS
from data_pipelines.media.photos import read_photo

_SIDE, _BORDER = 64, 16  # the face is about 50 px wide
_CAST = 0.8, 1.0, 0.6  # a fluorescent lamp's
_POOR_TRAIN, _GOOD_VAL = 3000, 300


def poor_camera(photo: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Returns the photo small, dim, lit from one side, noisy, oversharpened and compressed."""
    small = cv2.resize(photo, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA) / 255
    light = np.linspace(0.15, 0.7, _SIDE)[None, :, None] * rng.uniform(0.7, 1.2)
    sensed = noisy(255 * small**1.3 * light * _CAST + 12, 3, rng)
    sharpened = cv2.addWeighted(sensed, 2, cv2.GaussianBlur(sensed, (0, 0), 1.5), -1, 0)
    return through_h264(cv2.copyMakeBorder(sharpened, *[_BORDER] * 4, cv2.BORDER_REPLICATE), 28)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fairface", type=Path, help="the folder that holds train and val")
    parser.add_argument("out", type=Path)
    args = parser.parse_args()
    args.out.mkdir(parents=True)
    table, rng = pd.read_csv(LABELS, dtype=str), np.random.default_rng(0)
    table["face"] = LARGEST  # some photographs have a bystander
    train = table[table["split"] == "train"].sample(frac=1, random_state=0)
    good = train[: len(train) // 2].copy()
    good.loc[good.index[:_GOOD_VAL], "split"] = "val"
    good["path"] = [str(args.fairface.absolute() / path) for path in good["path"]]
    good.to_csv(args.out / "good.csv", index=False)
    poor = pd.concat([train[-_POOR_TRAIN:], table[table["split"] != "train"]])
    for row, path in enumerate(tqdm(poor["path"], "filming", unit="face")):
        filmed = poor_camera(read_photo(args.fairface / path), rng)
        Image.fromarray(filmed).save(args.out / f"{row}.png")
    poor["path"] = [f"{row}.png" for row in range(len(poor))]
    poor.to_csv(args.out / "poor.csv", index=False)


if __name__ == "__main__":
    main()
