"""FairFace's photographs, joined to the model-made AU labels that ship in `wild_labels`."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from data_pipelines.errors import UserError
from data_pipelines.faces.choice import LARGEST
from data_pipelines.importers import manifest
from data_pipelines.importers.listing import Listing, Picture

LABELS = Path(__file__).with_name("wild_labels") / "labels.csv"
NOTE = (
    "The labels are model-labelled, not FACS codes. The pictures are FairFace's (Kärkkäinen and "
    "Joo, 2021; CC BY 4.0)."
)


def list_frames(raw_dir: Path) -> Listing:
    """`raw_dir` holds FairFace's `train` and `val` folders, or a folder that does."""
    listing = manifest.list_frames(LABELS)
    some = [frame.sequence for frame in listing.frames[:: len(listing.frames) // 100]]
    folders = [raw_dir, *sorted(raw_dir.glob("*/"))]
    found = [folder for folder in folders if any((folder / name).is_file() for name in some)]
    if not found:
        raise UserError(
            f"{raw_dir}: holds none of FairFace's pictures, such as {some[0]}; unzip the padding "
            "0.25 download from github.com/joojs/fairface and name its folder"
        )
    if len(found) > 1:
        raise UserError(f"{raw_dir}: both {found[0]} and {found[1]} hold pictures; name one")
    frames = [
        frame._replace(picture=Picture(str(found[0].absolute() / frame.sequence)), face=LARGEST)
        for frame in listing.frames
    ]
    return replace(listing, frames=frames, notes=[NOTE])


def subjects_among(splits: list[str], frames: pd.DataFrame) -> set[str]:
    """Returns a dataset's subjects who are in these splits of the shipped labels.

    They are known by FairFace's names for their pictures or, if nearly all IDs are those of the
    labels, by their IDs: one or two such as train5 could be anybody's.
    """
    shipped = pd.read_csv(LABELS, usecols=["path", "subject", "split"])
    used, subjects = shipped[shipped["split"].isin(splits)], frames["subject"]
    pictures = frames["sequence"].str.extract(r"((?:train|val)/\d+\.jpg)$")[0]
    has_our_ids = subjects.isin(shipped["subject"]).mean() > 0.9
    return set(subjects[pictures.isin(used["path"]) | has_our_ids & subjects.isin(used["subject"])])
