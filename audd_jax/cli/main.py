"""Dispatch to a subcommand, and turn a user's mistake into one line.

A subcommand is a module of this package with `add_arguments(parser)` and `run(args)`. Only the
chosen one is imported, and it imports heavy libraries inside `run`, so help is instant.
"""

import argparse
import importlib
import sys
from collections.abc import Sequence

from data_pipelines.errors import UserError

COMMANDS = {
    "prepare": "detect, align and store the faces of a dataset or of your own files",
    "inspect": "show what a prepared dataset holds",
    "train": "train a model, or resume its training",
    "eval": "print a trained model's F1 table",
    "convert": "convert timm weights into Flax",
}


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    parser = argparse.ArgumentParser(
        prog="audd", description="Facial Action Unit detection that adapts to a new dataset."
    )
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        subparser = subparsers.add_parser(name, help=summary, description=summary)
        if words[:1] == [name]:
            command = importlib.import_module(f"audd_jax.cli.{name}")
            command.add_arguments(subparser)
            subparser.set_defaults(run=command.run)
    args = parser.parse_args(words)
    try:
        return args.run(args) or 0
    except (UserError, OSError) as error:
        print(f"audd: error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
