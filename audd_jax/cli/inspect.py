"""`audd inspect`: the summary of a prepared dataset, and its labels as a table."""

import argparse
from pathlib import Path

from audd_jax.cli.prepare import add_data_dir
from data_pipelines.errors import UserError, escaped


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help="the dataset's name")
    add_data_dir(parser)
    parser.add_argument(
        "--csv", type=Path, metavar="FILE", help="write each stored frame's labels to this file"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace that file if it exists")


def run(args: argparse.Namespace) -> None:
    from data_pipelines.preparation.summary import label_table, summarise
    from data_pipelines.spreadsheet import write_csv
    from data_pipelines.storage.dataset import open_dataset

    if args.csv and args.csv.exists() and not args.overwrite:
        raise UserError(f"{args.csv}: exists already; add --overwrite or name another file")
    dataset = open_dataset(args.data_dir, args.name)
    print(*map(escaped, dataset.summary.notes), summarise(dataset), sep="\n")
    if args.csv:
        write_csv(label_table(dataset), args.csv)
        print(f"Labels written to {args.csv}")
