"""`audd eval`, which is also `python eval.py`."""

import argparse
from pathlib import Path

from audd_jax.cli.train import add_host_arguments
from data_pipelines.errors import UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    which = parser.add_mutually_exclusive_group(required=True)
    which.add_argument("model", nargs="?", metavar="MODEL", help="builtin, an export or a run")
    which.add_argument("--workdir", help="the same")
    parser.add_argument("--against", metavar="MODEL", help="compare with this, subject by subject")
    parser.add_argument("--out", type=Path, metavar="DIR", help="for results; default: the workdir")
    add_test_data_arguments(parser)
    add_host_arguments(parser)


def add_test_data_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--dataset", metavar="NAME", help="default: the target, or the source if it has no labels"
    )
    parser.add_argument("--split", help="test (the default), val, all, or a part such as part2")
    parser.add_argument("--data-dir", type=Path, help="where the datasets are, if they have moved")


def run(args: argparse.Namespace) -> None:
    from audd_jax import hosts
    from audd_jax.evaluation.comparison import compare
    from audd_jax.evaluation.evaluate import evaluate
    from audd_jax.evaluation.table import format_comparison, format_result
    from audd_jax.startup import tune_process

    model = args.model or args.workdir
    if args.against and args.out:
        raise UserError("--out is for one model's results: leave it out with --against.")
    test_data = args.dataset, args.split, args.data_dir
    with hosts.joined(args.coordinator, args.hosts, args.host, stops_itself=False):
        tune_process()
        if args.against:
            text = format_comparison(compare(model, args.against, *test_data))
        else:
            text = format_result(evaluate(model, *test_data, args.out))
        if hosts.is_first():
            print(text)
