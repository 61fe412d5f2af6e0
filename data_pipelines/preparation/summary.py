"""What a prepared dataset holds and lacks, in words."""

import numpy as np
import pandas as pd

from data_pipelines.aus import UNKNOWN, au_name
from data_pipelines.importers.listing import some_of
from data_pipelines.preparation.contact_sheet import CONTACT_SHEET_FILE
from data_pipelines.storage.dataset import PreparedDataset

LEFT_OUT_FILE = "left_out.csv"


def summarise(dataset: PreparedDataset) -> str:
    sections = [
        _counts(dataset),
        _splits(dataset.frames),
        _rates(dataset) if dataset.aus else ["No labels."],
        [f"Look at the crops: {dataset.folder / CONTACT_SHEET_FILE}"],
    ]
    return "\n\n".join("\n".join(lines) for lines in sections)


def reasons_text(left_out: pd.DataFrame) -> str:
    return ", ".join(f"{count:,} {why}" for why, count in left_out.reason.value_counts().items())


def label_table(dataset: PreparedDataset) -> pd.DataFrame:
    """A row per stored frame; an unknown label is an empty cell."""
    labels = pd.DataFrame(dataset.labels, columns=map(au_name, dataset.aus), dtype="Int8")
    keys = dataset.frames[["subject", "sequence", "frame", "split"]]
    return keys.join(labels.mask(labels == UNKNOWN)) if dataset.aus else keys


def far_apart(rate: float, published: float) -> bool:
    """Leaving out frames moves a rate by a point or two; a wrong column or threshold, by more."""
    gap = abs(rate - published)
    return gap > 10 or (gap > 1.5 and gap > 0.25 * published)


def _counts(dataset: PreparedDataset) -> list[str]:
    kept, left_out = len(dataset.frames), dataset.left_out
    lines = [
        f"{dataset.name} in {dataset.folder}, alignment {dataset.alignment}",
        f"Frames: {kept + len(left_out):,} found, {kept:,} kept, {len(left_out):,} left out",
    ]
    if len(left_out):
        lines.append(f"Left out: {reasons_text(left_out)}; see {dataset.folder / LEFT_OUT_FILE}")
    if lost := sorted(set(left_out.subject) - set(dataset.frames.subject.unique())):
        lines.append(f"Nothing was kept of: {some_of(lost)}")
    if several := dataset.summary.frames_with_several_faces:
        lines.append(f"Frames with several faces, of which the largest was kept: {several:,}")
    return lines


def _splits(frames: pd.DataFrame) -> list[str]:
    return [f"{'split':<6}{'subjects':>10}{'frames':>10}"] + [
        f"{split:<6}{rows.subject.nunique():>10,}{len(rows):>10,}"
        for split, rows in frames.groupby("split")
    ]


def _rates(dataset: PreparedDataset) -> list[str]:
    published, split = dataset.summary.published_rates, dataset.summary.published_split
    heading = f"{'AU':<6}{'known':>10}{'present':>10}"
    if published:
        heading += (f"{'in ' + split:>10}" if split else "") + f"{'published':>11}"
    comparable = dataset.labels[dataset.frames.split == split] if split else dataset.labels
    lines, far = [heading], []
    for column, name in enumerate(map(au_name, dataset.aus)):
        labels = dataset.labels[:, column]
        line = f"{name:<6}{(labels != UNKNOWN).sum():>10,}{_percent(_rate(labels)):>10}"
        if name in published:
            rate = _rate(comparable[:, column])
            line += (f"{_percent(rate):>10}" if split else "") + f"{_percent(published[name]):>11}"
            if far_apart(rate, published[name]):
                line += "  far apart"
                far.append(name)
        lines.append(line)
    if far:
        lines.append(
            f"The rates of {', '.join(far)} are far from the published ones. Unless this is only "
            "part of the dataset, a column or a threshold is wrong."
        )
    return lines


def _rate(labels: np.ndarray) -> float:
    known = labels[labels != UNKNOWN]
    return 100 * float(known.mean()) if known.size else np.nan


def _percent(rate: float) -> str:
    return "-" if np.isnan(rate) else f"{rate:.1f}%"
