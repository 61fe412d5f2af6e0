"""Compiles the product's own step or scorer for a card, and prints what it needs as JSON."""

import argparse
import json
import sys
from collections import Counter
from typing import Any

import jax
import numpy as np

from audd_jax.evaluation.scoring import Scorer, program
from audd_jax.methods.phase import GUESSES
from audd_jax.models.architecture import SITES
from audd_jax.models.parameters import parameter_shapes
from audd_jax.training.loader import padded_size
from audd_jax.training.memory import bytes_needed, compile_to_fit
from audd_jax.training.trainer import Trainer
from benchmarks.gpu.cards import CARDS, as_if_on
from benchmarks.gpu.kernels import launched
from data_pipelines.errors import UserError
from data_pipelines.faces.geometry import MESH_POINTS
from tests.reference.workload import benchmark_config, inputs_for, random_pixels


def main() -> None:
    parser = argparse.ArgumentParser("benchmarks/gpu/compile", description=__doc__)
    parser.add_argument("config")
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE")
    parser.add_argument("--card", choices=CARDS, default="a100")
    parser.add_argument("--devices", type=int, default=1)
    parser.add_argument("--scorer", action="store_true", help="in place of the training step")
    parser.add_argument("--top", type=int, default=0, help="list the kernels that move the most")
    args = parser.parse_intermixed_args()
    config = benchmark_config(
        args.config, dict(pair.partition("=")[::2] for pair in args.overrides)
    )
    print(f"Compiling for {CARDS[args.card].name} ...", file=sys.stderr)
    with as_if_on(CARDS[args.card], args.devices):
        trainer = Trainer(config)
        compiled = _scorer(trainer) if args.scorer else _step(trainer, CARDS[args.card].limit)
    kernels = launched(compiled.as_text())
    for kernel, times in sorted(
        Counter(kernels).items(), key=lambda counted: -counted[0].bytes * counted[1]
    )[: args.top]:
        print(f"{times} x {kernel.bytes / 1e6:.0f} MB: {kernel.description}", file=sys.stderr)
    results = {
        "operands": np.dtype(trainer.detector.numerics.operands).name,
        "micro_batches": trainer.step.micro_batches,
        "GiB": round(sum(bytes_needed(compiled)) / 2**30, 2),
        "TFLOP": round(sum(kernel.flops for kernel in kernels) / 1e12, 2),
        "GB_moved": round(sum(kernel.bytes for kernel in kernels) / 1e9, 1),
        "kernels": len(kernels),
    }
    print(json.dumps(results))


def _step(trainer: Trainer, limit: float) -> Any:
    """Returns the first phase's step. AUDD's drops its tokens last, which needs the most."""
    inputs = inputs_for(trainer, 0, SITES - 1)
    phase, example = trainer.phases[inputs.phase], random_pixels(trainer.config)
    if GUESSES in phase.keeps():
        example["places"] = np.zeros(1, np.int32)
    each = padded_size(phase.sampler) // jax.device_count()
    batch = jax.tree.map(
        lambda array: jax.ShapeDtypeStruct(
            (jax.device_count(), each, *array.shape[1:]), array.dtype
        ),
        example,
    )
    state = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype), trainer.blank_state())
    compile_to_fit(trainer, state, [(inputs, batch)], limit)
    (compiled,) = trainer.step.programs.values()
    return compiled


def _scorer(trainer: Trainer) -> Any:
    detector, devices = trainer.detector, jax.device_count()
    params, side = parameter_shapes(detector), detector.architecture.framed_size
    batch = devices, Scorer(detector, params).batch_size // devices
    crops = jax.ShapeDtypeStruct((*batch, side, side, 3), np.uint8)
    points = jax.ShapeDtypeStruct((*batch, MESH_POINTS, 2), np.float32)
    faces = crops, points if detector.reads_landmarks else None
    return program(detector).lower(params, faces).compile()


if __name__ == "__main__":
    try:
        main()
    except UserError as error:
        sys.exit(str(error))
