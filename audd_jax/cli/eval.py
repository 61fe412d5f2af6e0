"""`audd eval`, which is also `python eval.py`."""

import argparse
from pathlib import Path

from audd_jax.cli.train import add_host_arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--workdir", type=Path, required=True, help="a run made by `audd train`")
    parser.add_argument(
        "--against", type=Path, metavar="WORKDIR", help="compare with this run, subject by subject"
    )
    add_test_data_arguments(parser)
    add_host_arguments(parser)


def add_test_data_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--dataset", metavar="NAME", help="default: the target, or the source if it has no labels"
    )
    parser.add_argument("--split", help="test (the default), val, or a part such as part2")
    parser.add_argument("--data-dir", type=Path, help="where the datasets are, if they have moved")


def run(args: argparse.Namespace) -> None:
    from audd_jax import hosts
    from audd_jax.evaluation.comparison import compare
    from audd_jax.evaluation.evaluate import evaluate
    from audd_jax.evaluation.table import format_comparison, format_result
    from audd_jax.startup import tune_process

    test_data = args.dataset, args.split, args.data_dir
    with hosts.joined(args.coordinator, args.hosts, args.host, stops_itself=False):
        tune_process()
        if args.against:
            text = format_comparison(compare(args.workdir, args.against, *test_data))
        else:
            text = format_result(evaluate(args.workdir, *test_data))
        if hosts.is_first():
            print(text)
