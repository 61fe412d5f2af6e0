"""MARL's meta-step beside PyTorch's: python -m benchmarks.meta_step [--config marl_bp4d]"""

import argparse

from audd_jax.settings.loading import flatten
from benchmarks.timing import cells
from benchmarks.worker import in_new_process
from tests.reference.workload import benchmark_config

HEADER = """
| Work | Contender | Images/s, median (range) | Ours is | Start-up, s | Peak GB |
|---|---|---|---|---|---|"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--config", help="default: marl_bp4d on a GPU, marl_small on a CPU")
    parser.add_argument("--seconds", type=float, default=5, help="of timing, per contender")
    args = parser.parse_args()
    on_cpu = in_new_process("jax_side.machine")["platform"] == "cpu"
    name = args.config or ("marl_small" if on_cpu else "marl_bp4d")
    one_task = benchmark_config(name, {"marl.tasks": 1, "precision": "float32"})
    print("Same loss:", in_new_process("marl_agreement.check_same_loss", config=flatten(one_task)))
    config = benchmark_config(name, {"model.network": "regions", "precision": "float32"})
    rows = {
        "audd-jax, float32": in_new_process(
            "jax_side.train", config=flatten(config), seconds=args.seconds
        )
    }
    for way, vectorised in {"a task at a time": False, "`vmap`": True}.items():
        job = {"config": config.to_dict(), "seconds": args.seconds, "vectorised": vectorised}
        rows[f"PyTorch, float32, {way}"] = in_new_process("torch_side.meta_step", **job)
    print(HEADER)
    for contender, row in rows.items():
        print(f"| `{name}` meta-step | {contender} | {cells(row, rows['audd-jax, float32'])} |")


if __name__ == "__main__":
    main()
