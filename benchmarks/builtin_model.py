"""The tables of the shipped model's card, through `predict` as a user runs it.

python -m benchmarks.builtin_model FAIRFACE_DIR TEST_DATA [--split val] [--only accuracy]
"""

import argparse
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import audd_jax
from audd_jax.evaluation.metrics import f1_scores, ranking_scores
from audd_jax.inference.predictor import Predictor
from audd_jax.inference.visibility import HIDES
from audd_jax.startup import tune_process
from audd_jax.thresholds import best_threshold
from benchmarks.spoiling import CAMERAS, COVERS, calm_video, covered
from data_pipelines.aus import described
from data_pipelines.faces.finder import FaceFinder
from data_pipelines.importers.wild import LABELS
from data_pipelines.media.photos import read_photo

RESAMPLES = 200
Rows = Iterator[list[str]]
Metric = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]


def average_precision(labels: np.ndarray, scores: np.ndarray, _: np.ndarray) -> np.ndarray:
    return ranking_scores(labels, scores)[1]


def auc(labels: np.ndarray, scores: np.ndarray, _: np.ndarray) -> np.ndarray:
    return ranking_scores(labels, scores)[0]


def f1(labels: np.ndarray, scores: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    return f1_scores(labels, scores >= thresholds)


def with_intervals(
    metric: Metric, labels: np.ndarray, scores: np.ndarray, cuts: np.ndarray
) -> list[str]:
    """Returns each AU's value and then the mean, with 95% intervals from resampling faces."""
    draws = np.random.default_rng(0).integers(len(labels), size=(RESAMPLES, len(labels)))
    values = pd.DataFrame(
        metric(labels[rows], scores[rows], cuts) for rows in [slice(None), *draws]
    )
    values["mean"] = values.mean(axis=1)
    ends = values[1:].quantile([0.025, 0.975])
    return [f"{values[k][0]:.1f} ({ends[k].iloc[0]:.0f}-{ends[k].iloc[1]:.0f})" for k in values]


class Card:
    def __init__(self, predictor: Predictor, pictures: Path, data: Path, split: str) -> None:
        self.predictor, self.data = predictor, data
        self.aus, self.cuts = list(self.predictor.aus), np.array(self.predictor.thresholds)
        self.all = pd.read_csv(LABELS).merge(pd.read_csv(data / "wild" / "people.csv"))
        self.faces = self.all[self.all["split"] == split]
        self.photos = [read_photo(pictures / path) for path in self.faces["path"]]
        self.london = {
            pose: [read_photo(path) for path in sorted((data / "london" / pose).glob("*.jpg"))]
            for pose in ("neutral", "smiling")
        }

    def labels(self, faces: pd.DataFrame) -> np.ndarray:
        return faces[[f"AU{int(au[2:])}" for au in self.aus]].fillna(-1).to_numpy(int)

    def coded(self, photos: Iterable[np.ndarray]) -> pd.DataFrame:
        """Returns a row for each photo: that of its largest face."""
        table = self.predictor(list(photos)).sort_values("face_width", ascending=False)
        table.index = table["input"].str.removeprefix("array ").astype(int)
        return table[~table.index.duplicated()].sort_index()

    def scores(self, table: pd.DataFrame) -> np.ndarray:
        return table[self.aus].fillna(0).to_numpy()  # an AU left empty counts as absent

    @cached_property
    def plain(self) -> pd.DataFrame:
        return self.coded(self.photos)

    @cached_property
    def both(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Our scores and thresholds, and those of a logistic regression on MediaPipe's 52."""
        stored = np.load(self.data / "wild" / "mediapipe.npz")
        shapes = pd.DataFrame(stored["scores"], stored["path"]).loc[self.all["path"]].to_numpy()
        train, val = ((self.all["split"] == name).to_numpy() for name in ("train", "val"))
        scores, cuts = [], []
        for labels in self.labels(self.all).T:
            fit = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
            fit.fit(shapes[train & (labels >= 0)], labels[train & (labels >= 0)])
            scores.append(fit.predict_proba(shapes)[:, 1])
            cuts.append(best_threshold(labels[val], scores[-1][val]))
        theirs = np.array(scores).T[self.faces.index], np.array(cuts)
        return [(self.scores(self.plain), self.cuts), theirs]

    def accuracy(self) -> Rows:
        labels = self.labels(self.faces)
        yield ["AU", "Present", "Average precision", "MediaPipe's", "F1", "MediaPipe's"]
        columns = [
            with_intervals(m, labels, *own) for m in (average_precision, f1) for own in self.both
        ]
        counts = [*map(str, (labels == 1).sum(axis=0)), ""]
        yield from map(
            list, zip([*map(described, self.aus), "mean"], counts, *columns, strict=True)
        )

    def groups(self) -> Rows:
        yield [
            "Group",
            "Faces",
            "Mean AUC",
            "MediaPipe's",
            "Ours where it answers",
            "A part wrongly emptied",
        ]
        first = self.faces["age"].str.extract(r"(\d+)")[0].astype(int)
        ages = pd.cut(first, [0, 29, 49, 99], labels=["20 to 29", "30 to 49", "50 and over"])
        labels = self.labels(self.faces)
        for column in (ages, self.faces["gender"], self.faces["race"]):
            for name, rows in column.groupby(column, observed=True).indices.items():
                cells = [with_intervals(auc, labels[rows], s[rows], c)[-1] for s, c in self.both]
                answered = np.where(self.plain[self.aus].isna(), -1, labels)[rows]
                cells.append(with_intervals(auc, answered, self.both[0][0][rows], self.cuts)[-1])
                clear = rows[self.is_clear[rows]]
                yield [name, str(len(rows)), *cells, _flagged(self.plain.iloc[clear])]

    def calibration(self) -> Rows:
        """Only faces drawn at random have natural rates."""
        natural = (self.faces["chosen"] == "random").to_numpy()
        labels, scores = self.labels(self.faces)[natural], self.scores(self.plain)[natural]
        labels, scores = labels[labels >= 0], scores[labels >= 0]
        yield ["Probability", "Answers", "Their mean", "Present"]
        bins = pd.cut(scores, [-1, 0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 1])
        for span, rows in pd.Series(scores).groupby(bins, observed=True).indices.items():
            means = (f"{values[rows].mean():.1%}" for values in (scores, labels))
            yield [f"up to {span.right:g}", f"{len(rows):,}", *means]

    def cameras(self) -> Rows:
        yield ["Pictures", "Mean average precision", "No face found", "A part wrongly emptied"]
        rng, labels = np.random.default_rng(0), self.labels(self.faces)
        for name, spoil in {"as they are": None, **CAMERAS}.items():
            table = self.coded(spoil(each, rng) for each in self.photos) if spoil else self.plain
            mean = average_precision(labels, self.scores(table), self.cuts).mean()
            lost = f"{1 - table['success'].mean():.1%}"
            yield [name, f"{mean:.1f}", lost, _flagged(table[self.is_clear])]

    def studio(self) -> Rows:
        neutral, smiling = (self.coded(photos) for photos in self.london.values())
        posed = np.repeat([0, 1], [len(neutral), len(smiling)])[:, None]
        smiles = np.concatenate([neutral["AU12"].fillna(0), smiling["AU12"].fillna(0)])[:, None]
        present = self.scores(neutral) >= self.cuts
        yield ["London", ""]
        yield ["AU12, AUC", f"{auc(posed, smiles, self.cuts)[0] / 100:.3f}"]
        yield ["Neutral faces with any AU", f"{present.any(axis=1).mean():.1%}"]
        yield [
            "Their AUs",
            ", ".join(f"{a} {n}" for a, n in zip(self.aus, present.sum(0), strict=True) if n),
        ]
        yield ["Faces with a part wrongly emptied", _flagged(pd.concat([neutral, smiling]))]
        tops = zip(
            self.london["neutral"], neutral["face_y"] + 0.06 * neutral["face_height"], strict=True
        )
        change = np.abs(
            self.scores(self.coded(p[int(top) :] for p, top in tops)) - self.scores(neutral)
        )
        yield [
            "Change when the forehead is cut off, mean (largest)",
            f"{change.mean():.3f} ({change.max():.2f})",
        ]
        rng = np.random.default_rng(0)
        calm = self.predictor([calm_video(photo, rng) for photo in self.london["neutral"][::4]])
        steps = calm.groupby("input")[[*self.aus, *(f"{au}_c" for au in self.aus)]].diff().abs()
        yield [
            "A calm face from frame to frame, mean (largest) change",
            f"{steps[self.aus].mean().mean():.3f} ({steps[self.aus].max().max():.2f})",
        ]
        yield [
            "Its frames in which any decision changes",
            f"{(steps.filter(like='_c') > 0).any(axis=1).mean():.1%}",
        ]

    def covers(self) -> Rows:
        yield ["Cover", "Faces", "Not scored there"]
        finder, rng = FaceFinder(), np.random.default_rng(0)
        found = [(photo, finder.largest_face(photo)[0]) for photo in self.photos]
        clear = [
            (photo, face.mesh)
            for (photo, face), ok in zip(found, self.is_clear, strict=True)
            if face and ok
        ]

        def row(name: str, table: pd.DataFrame, aus: list[str]) -> list[str]:
            return [name, str(len(table)), f"{table[aus].isna().all(axis=1).mean():.1%}"]

        parts = {
            "brows": ["AU01", "AU02", "AU04"],
            "eyes": ["AU05", "AU43"],
            "mouth": ["AU12", "AU25"],
        }
        for part, aus in parts.items():
            pictures = [
                covered(
                    photo, mesh, part, list(COVERS.values())[index % len(COVERS)](self.data, rng)
                )
                for index, (photo, mesh) in enumerate(clear[:150])
            ]
            yield row(f"{part}: {', '.join(COVERS)}", self.coded(pictures), aus)
            unknown = self.labels(self.faces)[:, [self.aus.index(au) for au in aus]] < 0
            yield row(
                f"{part}: real, where the labels say so", self.plain[unknown.all(axis=1)], aus
            )
        for quarters, name in ((2, "upside down"), (1, "on its side")):
            table = self.coded(np.rot90(photo, quarters) for photo in self.london["smiling"])
            agrees = (table["AU12"] - self.coded(self.london["smiling"])["AU12"]).abs() < 0.1
            yield row(
                f"London {name}, less {agrees.sum()} that were turned upright",
                table[~agrees],
                self.aus,
            )

    @cached_property
    def is_clear(self) -> np.ndarray:
        """Marks the faces of which every look could see the brows, eyes and mouth."""
        grades = pd.read_csv(LABELS.with_name("grades.csv"))
        hidden = grades[grades.drop(columns=["AU15", "AU17", "AU26"]).isna().any(axis=1)]["path"]
        return ~self.faces["path"].isin(hidden).to_numpy()


def _flagged(table: pd.DataFrame) -> str:
    return f"{(table[list(HIDES)] == 1).any(axis=1).mean():.1%}"


def main() -> None:
    tables = ["accuracy", "groups", "calibration", "cameras", "studio", "covers"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pictures", type=Path, help="the folder with FairFace's train and val")
    parser.add_argument("data", type=Path, help="the test data, as docs/developing.md describes")
    parser.add_argument("--model", default="builtin")
    parser.add_argument("--precision", help="float32, in place of the 8-bit weights")
    parser.add_argument("--split", choices=["val", "test"], default="test")
    parser.add_argument("--only", nargs="+", choices=tables, default=tables)
    args = parser.parse_args()
    tune_process()
    cv2.setNumThreads(1)
    card = Card(audd_jax.load(args.model, args.precision), args.pictures, args.data, args.split)
    for name in args.only:
        header, *rows = getattr(card, name)()
        lines = (f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])
        print(*lines, "", sep="\n", flush=True)


if __name__ == "__main__":
    main()
