"""`audd calibrate`"""

import argparse
from pathlib import Path

from data_pipelines.errors import UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a run, builtin or an export")
    parser.add_argument(
        "--out", type=Path, metavar="DIR", help="a new folder for the model; a run needs none"
    )
    parser.add_argument(
        "--dataset", metavar="NAME", help="the labelled subjects; default: the target"
    )
    parser.add_argument(
        "--split", nargs="+", default=["val"], help="one or more of its splits; default: val"
    )
    parser.add_argument("--data-dir", type=Path, help="where the datasets are, if they have moved")
    parser.add_argument(
        "--overwrite", action="store_true", help="replace a run's earlier calibration"
    )


def run(args: argparse.Namespace) -> None:
    from audd_jax.evaluation.calibrate import calibrate, calibrated_copy
    from audd_jax.inference.export import check_new_folder, export
    from audd_jax.startup import tune_process
    from audd_jax.thresholds import CALIBRATION_FILE
    from audd_jax.workdir.record import is_workdir

    tune_process()
    workdir, data = Path(args.model), (args.dataset, args.split, args.data_dir)
    if args.out:
        check_new_folder(args.out)
        model, changes = calibrated_copy(args.model, *data)
        export(model, args.out, onnx=False)
        done = f"Wrote {args.out}. Name it in place of {args.model} to use these thresholds."
    elif is_workdir(workdir):
        changes = calibrate(workdir, *data, overwrite=args.overwrite)
        done = (
            f"Wrote {workdir / CALIBRATION_FILE}. eval, predict and export now use it; "
            "delete it to go back."
        )
    else:
        raise UserError(
            f"{args.model} is not a workdir. Check the path or, for builtin or an export, name a "
            "folder for the calibrated model with --out DIR."
        )
    print(changes.to_string(na_rep="-"))
    print(f"F1 is on the frames that chose the thresholds, so it flatters them.\n{done}")
