"""`audd prepare`: list a dataset's frames with its importer, then align and store them."""

import argparse
import importlib
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from data_pipelines.aus import INTENSITIES
from data_pipelines.errors import escaped
from data_pipelines.faces.choice import check_people, face_choice
from data_pipelines.registry import DATASETS, DEFAULT_DATA_DIR


def number_within(convert: type, low: float, high: float, wanted: str) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not low <= convert(text) <= high:
            raise argparse.ArgumentTypeError(f"{text} is not {wanted}")
        return convert(text)

    return number


def _au_list(text: str) -> tuple[int, ...]:
    if not re.fullmatch(r"[0-9]{1,3}(, *[0-9]{1,3})*", text):
        raise argparse.ArgumentTypeError(f"'{text}' is not a list of AU numbers such as 1,2,4")
    return tuple(map(int, text.split(",")))


def _intensity(text: str) -> float:
    if text.upper() in list(INTENSITIES):
        return INTENSITIES.index(text.upper()) + 1
    return number_within(float, 1e-9, 5, "a letter from A to E, or above 0 and up to 5")(text)


# Keyed by the parameter of `list_frames` that receives each. One that is not given is not passed.
IMPORTER_OPTIONS: dict[str, dict[str, Any]] = {
    "frame_offset": {
        "type": int,
        "metavar": "N",
        "help": "label f belongs to image f + N, or to video frame f + N counted from 0",
    },
    "camera": {"choices": ["left", "right"], "help": "default: left"},
    "min_intensity": {
        "type": _intensity,
        "metavar": "X",
        "help": "an AU is present from this intensity up (DISFA: 2 by default)",
    },
    "fps": {
        "type": number_within(float, 0, 1e6, "a rate from 0 to 1,000,000"),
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
    "videos": {
        "type": Path,
        "metavar": "DIR",
        "help": "the folder of the videos, if they are not where the coder's files say",
    },
}
# For a coder's intervals, here and in `audd agree`. Keyed by the fields of `codings.Rules`.
CODER_OPTIONS: dict[str, dict[str, Any]] = {
    "coded": {
        "choices": ["all", "span", "marks"],
        "help": "which time the coder went through, where no interval 'coded' says so: the whole "
        "video, from the first mark to the last, or only the marks",
    },
    "who": {
        "type": Path,
        "metavar": "FILE",
        "help": "a table of each video's subject, split and face",
    },
    "only": {
        "action": "append",
        "metavar": "NAME",
        "help": "read only the marks of this person, coder, observation or tier; * is any text",
    },
    "aus": {
        "type": _au_list,
        "help": "the AUs that the coder looked for, such as 1,2,4 (default: those in the files)",
    },
    "min_intensity": IMPORTER_OPTIONS["min_intensity"]
    | {"help": "an AU is present from this letter up (default: A)"},
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    kinds = parser.add_subparsers(dest="importer", required=True, metavar="KIND")
    for name, (title, options) in DATASETS.items():
        _add_kind(kinds, name, title, options, metavar="RAW_DIR")
    title = "your own labelled photos or video frames, listed in a CSV file or a workbook"
    _add_kind(kinds, "manifest", title, ("min_intensity",), metavar="labels.csv")
    title = "a folder of unlabelled photos and videos, or one such file"
    _add_kind(kinds, "media", title, ("fps",), metavar="FOLDER")
    title = "ME-GraphAU's or JAA-Net's lists of paths and labels"
    _add_kind(kinds, "lists", title, ("images", "aus"), metavar="PATHS.txt LABELS.txt", nargs="+")
    title = "videos, with the intervals that a coder marked in ELAN, BORIS or a spreadsheet"
    options = ("videos", "fps")
    _add_kind(kinds, "intervals", title, options, CODER_OPTIONS, metavar="FILE", nargs="+")


def add_options(parser: argparse.ArgumentParser, options: dict[str, dict[str, Any]]) -> None:
    for option, settings in options.items():
        parser.add_argument(f"--{option.replace('_', '-')}", **settings)


def add_data_dir(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--data-dir",
        type=Path,
        default=DEFAULT_DATA_DIR,
        metavar="DIR",
        help="where prepared datasets are kept (default: %(default)s)",
    )


def _add_kind(
    kinds: Any,
    kind: str,
    title: str,
    names: tuple[str, ...],
    more: dict[str, Any] | None = None,
    **source: Any,
) -> None:
    parser = kinds.add_parser(kind, help=title, description=f"Prepare {title}.")
    options = {name: IMPORTER_OPTIONS[name] for name in names} | (more or {})
    parser.set_defaults(options=options, aligned=False)
    parser.add_argument("source", type=Path, **source)
    add_options(parser, options)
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
        type=number_within(int, 1, 1024, "a count from 1 to 1,024"),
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
