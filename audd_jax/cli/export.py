"""`audd export`"""

import argparse
from pathlib import Path

from audd_jax.cli.prepare import add_data_dir


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a run made by `audd train`, or builtin")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="a new folder")
    parser.add_argument(
        "--onnx", action="store_true", help="also write model.onnx (needs the onnx extra)"
    )
    parser.add_argument(
        "--half", action="store_true", help="store kernels in 16 bits: half the size"
    )
    parser.add_argument(
        "--int8",
        metavar="DATASET",
        help="also store the model in 8 bits, which a CPU runs several times as fast. A sample of "
        "this prepared dataset's training faces sets the ranges",
    )
    add_data_dir(parser)


def run(args: argparse.Namespace) -> None:
    from audd_jax.inference.export import check_new_folder, export
    from audd_jax.startup import tune_process
    from audd_jax.workdir.exported import open_model
    from audd_jax.workdir.folders import warn_of

    tune_process()
    check_new_folder(args.out)
    model, int8 = open_model(args.model), None
    if args.int8:
        from audd_jax.inference.quantising import quantised

        int8, errors = quantised(model, args.data_dir, args.int8)
    difference = export(model, args.out, onnx=args.onnx, half=args.half, int8=int8)
    warn_of(args.model, model.warning)
    print(f"Wrote {args.out}: {', '.join(sorted(path.name for path in args.out.iterdir()))}")
    if difference is not None:
        print(f"onnxruntime and JAX differ by at most {difference:.1g} on trial pictures.")
    if args.int8:
        print(
            f"In 8 bits, the probabilities of {len(errors)} faces move by {errors.mean():.3f} on "
            f"average and {errors.max():.2f} at most."
        )
