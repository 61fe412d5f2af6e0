"""`audd study`"""

import argparse
import re
from pathlib import Path

from data_pipelines.errors import UserError

TAKES_OVERRIDES = True


def _slice(text: str) -> slice:
    found = re.fullmatch(r"(\d+)/(\d+)", text)
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise argparse.ArgumentTypeError(f"{text} is not K/N with K from 1 to N")
    return slice(int(found[1]) - 1, None, int(found[2]))


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("study", help="a TOML file, or a shipped name such as table4")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="runs and tables")
    parser.add_argument(
        "--slice", type=_slice, default=slice(None), metavar="K/N", help="be job K of N"
    )
    parser.add_argument("--dry-run", action="store_true", help="list runs and missing datasets")
    parser.epilog = "--config.KEY=VALUE changes a key in every run."


def run(args: argparse.Namespace) -> None:
    from audd_jax.startup import tune_process
    from audd_jax.studies import runner
    from audd_jax.studies.formats import markdown, write_tables
    from audd_jax.studies.grid import load_study
    from audd_jax.studies.summary import summarise

    tune_process()
    study = load_study(args.study, args.overrides)
    runs = runner.distinct_runs(study)[args.slice]
    if args.dry_run:
        missing = runner.check_all(runs)
        for each in runs:
            print(f"{runner.status(study, each, args.out):9} {each.name}")
        print(f"{len(runs)} runs", *missing, sep="\n")
        return
    failed = runner.run_all(study, runs, args.out)
    if tables := summarise(study, args.out, left_out=failed):
        stem = args.out / "tables" / study.name
        write_tables(tables, stem)
        print(f"{markdown(tables)}\nWrote {stem}.md, .csv, .tex and .png")
    if failed:
        raise UserError(f"{len(failed)} of {len(runs)} runs failed, the first {failed[0].name}.")
