"""The public datasets that `audd prepare` knows.

To add one, write a module of its name in `importers` with `list_frames(raw_dir, **options)`,
and add a line here.
"""

import shlex
from pathlib import Path
from typing import NamedTuple

DEFAULT_DATA_DIR = Path("data")


class Importer(NamedTuple):
    title: str
    options: tuple[str, ...]


DATASETS = {
    "bp4d": Importer("BP4D, as the full release or the FERA 2015 package", ("frame_offset",)),
    "bp4d_plus": Importer("BP4D+, zipped or unpacked", ("frame_offset",)),
    "disfa": Importer("DISFA's videos and intensity labels", ("camera", "min_intensity")),
    "gft": Importer("GFT's videos and occurrence labels", ("frame_offset",)),
    "wild": Importer("FairFace's photographs, with the AU labels that ship here", ()),
    "covers": Importer("covered and turned faces, made from the folder of a prepared wild", ()),
}


def prepare_command(name: str, data_dir: Path) -> str:
    """What to type to prepare the dataset `name`, for messages."""
    where = "" if data_dir == DEFAULT_DATA_DIR else f" --data-dir {shlex.quote(str(data_dir))}"
    if name in DATASETS:
        return f"`audd prepare {name} RAW_DIR{where}`"
    return (
        f"`audd prepare manifest labels.csv --name {name}{where}` "
        "(or `audd prepare media FOLDER ...` for unlabelled files)"
    )
