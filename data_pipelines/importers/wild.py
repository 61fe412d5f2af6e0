"""FairFace's photographs, joined to the model-made AU labels that ship in `wild_labels`."""

from dataclasses import replace
from pathlib import Path

from data_pipelines.errors import UserError
from data_pipelines.faces.choice import LARGEST
from data_pipelines.importers import manifest
from data_pipelines.importers.listing import Listing, Picture

LABELS = Path(__file__).with_name("wild_labels") / "labels.csv"
_NOTE = (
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
    return replace(listing, frames=frames, notes=[_NOTE])
