"""`audd convert`"""

import argparse
from pathlib import Path

from data_pipelines.errors import UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("weights", metavar="TIMM_NAME_OR_FILE", help="a hub name or safetensors")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="a new folder")


def run(args: argparse.Namespace) -> None:
    from audd_jax.models.parameters import parameter_shapes
    from audd_jax.weights.files import write_converted
    from audd_jax.weights.pretrained import fitted, recognised

    if args.out.exists() and any(args.out.iterdir()):
        raise UserError(f"{args.out} is not empty; choose another --out.")
    module, tensors = recognised(args.weights)
    fitted(tensors, parameter_shapes(module), args.weights)  # refuses tensors that do not fit
    write_converted(tensors, args.out)
    count = sum(tensor.size for tensor in tensors.values())
    print(f"Converted {count:,} values. Train with --config.pretrained={args.out}")
