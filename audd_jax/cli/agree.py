"""`audd agree`"""

import argparse
from pathlib import Path

from audd_jax.cli.prepare import CODER_OPTIONS, add_options
from audd_jax.cli.summarise import TABLE_HELP, add_event_arguments, open_finder
from data_pipelines.errors import UserError, escaped
from data_pipelines.faces.choice import face_choice


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("table", metavar="TABLE", type=Path, help=TABLE_HELP)
    parser.add_argument(
        "codes",
        metavar="CODES",
        type=Path,
        nargs="+",
        help="a coder's ELAN files, BORIS exports or tables of times; OpenFace's CSVs; or folders",
    )
    parser.add_argument("--out", type=Path, metavar="DIR", help="also write tables and pictures")
    parser.add_argument(
        "--face",
        default="",
        help="who was coded, where the table has several faces: left, right, a region "
        "X0,Y0,X1,Y1 in shares of the frame, largest, or a face_id",
    )
    parser.add_argument(
        "--split", choices=["train", "val", "test"], help="only these people of the --who table"
    )
    add_options(parser, CODER_OPTIONS)
    add_event_arguments(parser)


def run(args: argparse.Namespace) -> None:
    from audd_jax.summaries.agree import agree
    from audd_jax.summaries.references import read_references
    from data_pipelines.importers.coders.codings import Rules

    face = face_choice(args.face, "--face")
    given = {name: value for name in CODER_OPTIONS if (value := getattr(args, name)) is not None}
    finder = open_finder([args.table], args)
    references, notes = read_references(
        args.codes, finder.predictions, Rules(**given), finder.cleaning
    )
    references = [one for one in references if args.split in (None, one.who.split)]
    if not references:
        raise UserError(f"--split {args.split}: nobody is in it; give a --who table with splits")
    settings = {name: value for name, value in given.items() if name != "who"}
    settings |= {"face": face, "split": args.split}
    lines = agree(finder, references, face, args.out, settings, overwrite=args.overwrite)
    for line in [*finder.notes, *notes, *lines]:
        print(escaped(line))
