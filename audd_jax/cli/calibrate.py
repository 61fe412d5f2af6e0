"""`audd calibrate`"""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("workdir", metavar="WORKDIR", type=Path, help="a run made by `audd train`")
    parser.add_argument(
        "--dataset", metavar="NAME", help="the labelled subjects; default: the target"
    )
    parser.add_argument(
        "--split", nargs="+", default=["val"], help="one or more of its splits; default: val"
    )
    parser.add_argument("--data-dir", type=Path, help="where the datasets are, if they have moved")
    parser.add_argument("--overwrite", action="store_true", help="replace an earlier calibration")


def run(args: argparse.Namespace) -> None:
    from audd_jax.evaluation.calibrate import calibrate
    from audd_jax.startup import tune_process
    from audd_jax.thresholds import CALIBRATION_FILE

    tune_process()
    data = args.dataset, args.split, args.data_dir
    print(calibrate(args.workdir, *data, overwrite=args.overwrite).to_string(na_rep="-"))
    print(
        "F1 is on the frames that chose the thresholds, so it flatters them.\n"
        f"Wrote {args.workdir / CALIBRATION_FILE}. eval, predict and export now use it; "
        "delete it to go back."
    )
