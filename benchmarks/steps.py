"""The train step and inference beside PyTorch's: python -m benchmarks.steps [--config small]"""

import argparse
from functools import partial

from audd_jax.settings.loading import flatten
from benchmarks.timing import cells
from benchmarks.worker import in_new_process
from tests.reference.workload import BATCHES, benchmark_config

HEADER = """
| Work | Contender | Images/s, median (range) | Ours is | Start-up, s | Peak GB | Matrix rate |
|---|---|---|---|---|---|---|"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--config", choices=["base", "small"], default="base")
    parser.add_argument(
        "--tasks", nargs="+", choices=["train", "infer"], default=["train", "infer"]
    )
    parser.add_argument("--seconds", type=float, default=5, help="of timing, per contender")
    parser.add_argument("--batch", type=int, help="in place of the usual size")
    parser.add_argument(
        "--against",
        nargs="*",
        metavar="DTYPE:MODE",
        help="default: float32:eager, bfloat16:eager where the hardware has it, and compiled",
    )
    args = parser.parse_args()

    machine = in_new_process("jax_side.machine")
    print(f"{machine['device']}: {machine['flops'] / 1e9:,.0f} GFLOP/s in {machine['dtype']}")
    small_batch = benchmark_config(args.config, {"batch_size": 1, "precision": "float32"})
    print("Same loss:", in_new_process("agreement.check_same_loss", config=flatten(small_batch)))
    flops = in_new_process("torch_side.count_flops", config=small_batch.to_dict())
    rivals = args.against
    if rivals is None:
        dtype = machine["dtype"]
        rivals = ["float32:eager", f"{dtype}:eager", f"{dtype}:default", f"{dtype}:max-autotune"]
    print(HEADER, flush=True)
    for task in args.tasks:
        batch = args.batch or BATCHES[machine["platform"], args.config][task]
        config = benchmark_config(args.config, {"batch_size": batch})
        ours = in_new_process(f"jax_side.{task}", config=flatten(config), seconds=args.seconds)
        work = f"`{args.config}` {task}, {batch}{f' + {batch}' if task == 'train' else ''}"
        show = partial(_print_row, work, ours, flops[task] / machine["flops"])
        show(f"audd-jax, {machine['dtype']}", ours)
        for rival in dict.fromkeys(rivals):
            dtype, mode = rival.split(":")
            job = {"task": task, "batch": batch, "seconds": args.seconds, "dtype": dtype}
            theirs = in_new_process("torch_side.measure", config=config.to_dict(), mode=mode, **job)
            show(f"PyTorch, {dtype}, {mode if mode == 'eager' else f'compiled ({mode})'}", theirs)


def _print_row(work: str, ours: dict, least_seconds: float, name: str, row: dict) -> None:
    print(
        f"| {work} | {name} | {cells(row, ours)} | {row['median'] * least_seconds:.0%} |",
        flush=True,
    )


if __name__ == "__main__":
    main()
