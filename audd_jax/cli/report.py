"""`audd report`"""

import argparse
from pathlib import Path

from audd_jax.cli.eval import add_test_data_arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "workdirs", type=Path, nargs="+", metavar="WORKDIR", help="several are shown side by side"
    )
    parser.add_argument(
        "--out", type=Path, required=True, metavar="FILE.html", help="new, or an earlier report"
    )
    parser.add_argument(
        "--no-faces", action="store_true", help="leave out every picture from the datasets"
    )
    parser.add_argument(
        "--figures", type=Path, metavar="DIR", help="a new folder for each figure as PDF and PNG"
    )
    add_test_data_arguments(parser)


def run(args: argparse.Namespace) -> None:
    from audd_jax.analysis.report import write_report
    from audd_jax.startup import tune_process

    tune_process()
    write_report(
        args.workdirs,
        args.out,
        faces=not args.no_faces,
        figures=args.figures,
        dataset_name=args.dataset,
        split=args.split,
        data_dir=args.data_dir,
    )
    if not args.no_faces:
        print("The report holds pictures of faces; --no-faces leaves them out.")
    print(f"Report written to {args.out}")
