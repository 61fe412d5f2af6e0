"""Dispatch to a subcommand, and turn a user's mistake into one line.

A subcommand is a module of this package with `add_arguments(parser)` and `run(args)`. Only the
chosen one is imported, and it imports heavy libraries inside `run`, so help is instant.
"""

import argparse
import importlib
import os
import sys
from collections.abc import Sequence

from data_pipelines.errors import UserError

_PREFIX = "--config."
_TRAINING_COMMANDS = ("train", "study")
COMMANDS = {
    "prepare": "detect, align and store the faces of a dataset or of your own files",
    "inspect": "show what a prepared dataset holds",
    "train": "train a model, or resume its training",
    "eval": "print a trained model's F1 table",
    "calibrate": "choose a model's thresholds on a few labelled subjects",
    "report": "write an HTML page of curves, scores and figures for one run or several",
    "predict": "code the AUs in photos and videos, frame by frame, into a CSV",
    "summarise": "turn that CSV into events, and a table by person, trial and AU",
    "agree": "compare that CSV with a coder's files or OpenFace's",
    "export": "write a trained model as a folder to share, and as ONNX",
    "study": "run a grid of experiments, and write its tables",
    "convert": "convert timm's or Hugging Face's weights into Flax",
}


def main(argv: Sequence[str] | None = None) -> int:
    try:
        args = _parse(sys.argv[1:] if argv is None else argv)
        if args.command not in _TRAINING_COMMANDS:  # JAX would claim 75% of every card at once
            os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
        return args.run(args) or 0
    except BrokenPipeError:  # as in `audd inspect NAME | head`
        return 141
    except (UserError, OSError) as error:
        print(f"audd: error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


def split_overrides(words: Sequence[str]) -> tuple[list[str], dict[str, str]]:
    """Returns the other words, and the `--config.KEY=VALUE` flags that argparse cannot declare."""
    others, overrides = [], {}
    remaining = iter(words)
    for word in remaining:
        if not word.startswith(_PREFIX):
            others.append(word)
            continue
        key, equals, value = word.removeprefix(_PREFIX).partition("=")
        overrides[key] = value if equals else next(remaining, "--")
        if not equals and overrides[key].startswith("--"):
            raise UserError(f"{word} has no value; write {word}=VALUE.")
    return others, overrides


def _parse(words: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="audd", description="Facial Action Unit detection that adapts to a new dataset."
    )
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    given = argparse.Namespace()
    for name, summary in COMMANDS.items():
        subparser = subparsers.add_parser(name, help=summary, description=summary)
        if words and words[0] == name:
            command = importlib.import_module(f"audd_jax.cli.{name}")
            command.add_arguments(subparser)
            subparser.set_defaults(run=command.run, command=name)
            if getattr(command, "TAKES_OVERRIDES", False):
                words, given.overrides = split_overrides(words)
    return parser.parse_args(words, given)
