"""`audd predict`"""

import argparse
import sys
from pathlib import Path

from data_pipelines.errors import UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "model", metavar="MODEL", help="builtin, a run, an export, or a Hugging Face owner/name"
    )
    parser.add_argument("inputs", metavar="INPUT", nargs="+", help="photos, videos and folders")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE.csv")
    parser.add_argument(
        "--overlay", type=Path, metavar="DIR", help="also draw boxes, AU bars and timelines here"
    )
    parser.add_argument("--overwrite", action="store_true", help="replace outputs that exist")
    parser.add_argument(
        "--aligned",
        action="store_true",
        help="the inputs are face crops, for a model whose data was prepared with --aligned",
    )
    parser.add_argument(
        "--precision",
        default="float32",
        help="float32 (the default), or auto for bfloat16 where it is faster",
    )


def run(args: argparse.Namespace) -> int:
    from audd_jax.inference.inputs import list_inputs
    from audd_jax.inference.overlay import overlay_paths
    from data_pipelines.importers.listing import some_of

    if args.out.suffix.lower() != ".csv" or args.out.is_dir():
        raise UserError(f"--out {args.out}: name a file that ends in .csv")
    inputs, ignored = list_inputs(args.inputs)
    overlays = overlay_paths(inputs, args.overlay) if args.overlay else {}
    for path in [args.out, *overlays.values()]:
        if path.exists() and not args.overwrite:
            raise UserError(f"{path}: exists already; add --overwrite or write elsewhere")
    if args.overlay:
        args.overlay.mkdir(parents=True, exist_ok=True)  # fails now, if it is going to
    if ignored:
        print(f"Not photos or videos, so ignored: {some_of(ignored)}.", file=sys.stderr)

    from audd_jax.inference.coding import code_files
    from audd_jax.inference.predictor import load
    from audd_jax.startup import tune_process
    from audd_jax.workdir.trained_model import warn_of

    tune_process()
    predictor = load(args.model, args.precision)
    warn_of(args.model, predictor.model)
    failed = code_files(predictor, inputs, args.out, overlays, aligned=args.aligned)
    if failed:
        print(f"Not coded in full: {some_of(failed)}.", file=sys.stderr)
    return int(bool(failed))
