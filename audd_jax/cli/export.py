"""`audd export`"""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a run made by `audd train`, or builtin")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="a new folder")
    parser.add_argument(
        "--onnx", action="store_true", help="also write model.onnx (needs the onnx extra)"
    )
    parser.add_argument(
        "--half", action="store_true", help="store kernels in 16 bits: half the size"
    )


def run(args: argparse.Namespace) -> None:
    from audd_jax.inference.export import export
    from audd_jax.startup import tune_process
    from audd_jax.workdir.exported import open_model
    from audd_jax.workdir.trained_model import warn_of

    tune_process()
    difference = export(model := open_model(args.model), args.out, onnx=args.onnx, half=args.half)
    warn_of(args.model, model)
    print(f"Wrote {args.out}: {', '.join(sorted(path.name for path in args.out.iterdir()))}")
    if difference is not None:
        print(f"onnxruntime and JAX differ by at most {difference:.1g} on trial pictures.")
