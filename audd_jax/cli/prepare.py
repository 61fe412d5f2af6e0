"""`audd prepare`: list a dataset's frames with its importer, then align and store them."""

import argparse
import importlib
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from data_pipelines.errors import escaped
from data_pipelines.faces.choice import check_people, face_choice
from data_pipelines.registry import DATASETS, DEFAULT_DATA_DIR


def _number(convert: type, low: float, high: float, wanted: str) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not low <= convert(text) <= high:
            raise argparse.ArgumentTypeError(f"{text} is not {wanted}")
        return convert(text)

    return number


def _au_list(text: str) -> tuple[int, ...]:
    if not re.fullmatch(r"[0-9]{1,3}(, *[0-9]{1,3})*", text):
        raise argparse.ArgumentTypeError(f"'{text}' is not a list of AU numbers such as 1,2,4")
    return tuple(map(int, text.split(",")))


# Keyed by the parameter of `list_frames` that receives each. One that is not given is not passed.
IMPORTER_OPTIONS: dict[str, dict[str, Any]] = {
    "frame_offset": {
        "type": int,
        "metavar": "N",
        "help": "label f belongs to image f + N, or to video frame f + N counted from 0",
    },
    "camera": {"choices": ["left", "right"], "help": "default: left"},
    "min_intensity": {
        "type": _number(float, 1e-9, 5, "an intensity above 0 and up to 5"),
        "metavar": "X",
        "help": "an AU is present from this intensity up (DISFA: 2 by default)",
    },
    "fps": {
        "type": _number(float, 0, 1e6, "a rate from 0 to 1,000,000"),
        "default": 5,
        "help": "frames to take per second of video, or 0 for all (default: 5)",
    },
    "images": {
        "type": Path,
        "required": True,
        "metavar": "DIR",
        "help": "the folder that the listed paths start from",
    },
    "aus": {
        "type": _au_list,
        "required": True,
        "help": "the AU of each label column, in order, such as 1,2,4",
    },
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    kinds = parser.add_subparsers(dest="importer", required=True, metavar="KIND")
    for name, (title, options) in DATASETS.items():
        _add_kind(kinds, name, title, options, metavar="RAW_DIR")
    title = "your own labelled photos or video frames, listed in a CSV file"
    _add_kind(kinds, "manifest", title, ("min_intensity",), metavar="labels.csv")
    title = "a folder of unlabelled photos and videos, or one such file"
    _add_kind(kinds, "media", title, ("fps",), metavar="FOLDER")
    title = "ME-GraphAU's or JAA-Net's lists of paths and labels"
    _add_kind(kinds, "lists", title, ("images", "aus"), metavar="PATHS.txt LABELS.txt", nargs="+")


def add_data_dir(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--data-dir",
        type=Path,
        default=DEFAULT_DATA_DIR,
        metavar="DIR",
        help="where prepared datasets are kept (default: %(default)s)",
    )


def _add_kind(kinds: Any, kind: str, title: str, options: tuple[str, ...], **source: Any) -> None:
    parser = kinds.add_parser(kind, help=title, description=f"Prepare {title}.")
    parser.set_defaults(options=options, aligned=False)
    parser.add_argument("source", type=Path, **source)
    for option in options:
        parser.add_argument(f"--{option.replace('_', '-')}", **IMPORTER_OPTIONS[option])
    if kind in DATASETS:
        parser.add_argument(
            "--name", default=kind, help="what configs call it (default: %(default)s)"
        )
    else:
        parser.add_argument("--name", required=True, help="what configs will call the dataset")
        parser.add_argument(
            "--aligned", action="store_true", help="the pictures are face crops: keep them as given"
        )
    parser.add_argument(
        "--face",
        default="",
        help="which face is meant where there are several: left, right, a region X0,Y0,X1,Y1 in "
        "shares of the frame, largest, or with --people a face_id",
    )
    parser.add_argument(
        "--people",
        type=int,
        metavar="N",
        help="each video or photo shows N people, numbered as by `audd predict --people N`",
    )
    add_data_dir(parser)
    parser.add_argument(
        "--workers",
        type=_number(int, 1, 1024, "a count from 1 to 1,024"),
        metavar="N",
        help="frames to work on at once (default: one per core)",
    )
    parser.add_argument(
        "--overwrite", action="store_true", help="replace a prepared dataset of the same name"
    )


def run(args: argparse.Namespace) -> None:
    from data_pipelines.importers.listing import with_face
    from data_pipelines.preparation.prepare import prepare
    from data_pipelines.preparation.summary import summarise

    face = face_choice(args.face, "--face")
    check_people(args.people)
    importer = importlib.import_module(f"data_pipelines.importers.{args.importer}")
    given = {name: value for name in args.options if (value := getattr(args, name)) is not None}
    listing = importer.list_frames(args.source, **given)
    listing = with_face(listing, face) if face else listing
    # Before the long wait, so that a wrong choice can be stopped at once.
    for note in listing.notes:
        print(escaped(note), flush=True)
    if args.people or any(frame.face.isdigit() for frame in listing.frames):
        from audd_jax.inference.numbered_faces import locate_people

        listing = locate_people(listing, args.people)
    dataset = prepare(
        listing,
        args.data_dir,
        args.name,
        aligned=args.aligned,
        workers=args.workers,
        overwrite=args.overwrite,
    )
    print(summarise(dataset))
