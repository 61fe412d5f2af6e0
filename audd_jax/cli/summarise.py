"""`audd summarise`"""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from audd_jax.cli.prepare import number_within
from audd_jax.summaries.defaults import HYSTERESIS, SHORTEST, WHOLE_RECORDING
from data_pipelines.errors import escaped

if TYPE_CHECKING:
    from audd_jax.summaries.finder import EventFinder

TABLE_HELP = "a CSV of `audd predict`, or a folder of them"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("tables", metavar="TABLE", type=Path, nargs="+", help=TABLE_HELP)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="a new folder")
    add_event_arguments(parser)


def add_event_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--overwrite", action="store_true", help="replace earlier results")
    parser.add_argument(
        "--trials", type=Path, metavar="FILE", help="a table of video, trial, start and end"
    )
    parser.add_argument(
        "--baseline",
        metavar="TRIAL",
        help="move the thresholds to suit each person's resting face, as this neutral trial shows "
        f"it, or with '{WHOLE_RECORDING}' as the whole recording does",
    )
    parser.add_argument(
        "--shortest",
        type=number_within(float, 0, 3600, "from 0 to 3,600 seconds"),
        default=SHORTEST,
        metavar="SECONDS",
        help="drop shorter events, apart from blinks (default: %(default)s)",
    )
    parser.add_argument(
        "--hysteresis",
        type=number_within(float, 0, 10, "from 0 to 10"),
        default=HYSTERESIS,
        metavar="LOG_ODDS",
        help="how far under its threshold an AU may briefly dip within an event "
        "(default: %(default)s)",
    )


def open_finder(tables: list[Path], args: argparse.Namespace) -> "EventFinder":
    from audd_jax.summaries.events import Cleaning
    from audd_jax.summaries.finder import event_finder
    from audd_jax.summaries.frame_tables import open_predictions
    from audd_jax.summaries.results import check_free

    if args.out:
        check_free(args.out, overwrite=args.overwrite)
    cleaning = Cleaning(args.hysteresis, args.shortest)
    return event_finder(open_predictions(tables), args.trials, cleaning, args.baseline)


def run(args: argparse.Namespace) -> None:
    from audd_jax.summaries.summarise import summarise

    for line in summarise(open_finder(args.tables, args), args.out, overwrite=args.overwrite):
        print(escaped(line))
