"""Where a step's time goes, by kind of operation and by kernel.

python -m benchmarks.profile_step --config=small [--config.KEY=VALUE ...]
"""

import argparse
import re
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import jax

from audd_jax.cli.main import split_overrides
from audd_jax.devices import divide
from audd_jax.evaluation.scoring import program as scorer
from audd_jax.methods.phase import model_params
from audd_jax.startup import tune_process
from audd_jax.training.step import compiled
from audd_jax.training.trainer import Trainer
from tests.reference.workload import benchmark_config, inputs_for, random_pixels

STEPS = 2


def main() -> None:
    words, overrides = split_overrides(sys.argv[1:])
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--config", default="base")
    parser.add_argument("--token-site", type=int, default=1)
    parser.add_argument("--rows", type=int, default=25)
    parser.add_argument("--infer", action="store_true", help="in place of the train step")
    args = parser.parse_args(words)
    tune_process()
    trainer = Trainer(benchmark_config(args.config, overrides))
    state, pixels = trainer.initial_state(None), divide(random_pixels(trainer.config))
    step_inputs = inputs_for(trainer, 1, args.token_site)
    inputs = (model_params(state.params), (pixels["labelled"], pixels.get("landmarks")))
    times = [time.perf_counter()]
    if args.infer:
        lowered = scorer(trainer.detector).lower(*inputs)
    else:
        lowered = trainer.step.pmapped.lower(state, step_inputs, pixels)
    times.append(time.perf_counter())
    program = lowered.compile() if args.infer else compiled(lowered)
    times.append(time.perf_counter())
    print(f"trace {times[1] - times[0]:.1f} s, compile {times[2] - times[1]:.1f} s")

    def run(steps: int) -> float:
        nonlocal state
        start = time.perf_counter()
        for _ in range(steps):
            if args.infer:
                program(*inputs).block_until_ready()
            else:
                state, _ = program(state, step_inputs, pixels)
        jax.block_until_ready(state)
        return 1000 * (time.perf_counter() - start) / steps

    run(1)
    print(f"step {min(run(STEPS) for _ in range(2)):.2f} ms")
    with tempfile.TemporaryDirectory() as folder:
        with jax.profiler.trace(folder):
            run(STEPS)
        print_profile(next(Path(folder).rglob("*.xplane.pb")), program.as_text(), args.rows)


def print_profile(trace: Path, hlo: str, rows: int) -> None:
    sources = {
        found[1].replace(".", "_"): f"{found[2][:44]} {found[3][-70:]}"
        for found in re.finditer(r'%(\S+) = (.*?) [\w-]+\(%.*?op_name="([^"]*)"', hlo)
    }
    kernels: Counter[str] = Counter()
    calls: Counter[str] = Counter()
    for plane in jax.profiler.ProfileData.from_file(str(trace)).planes:
        for event in (event for line in plane.lines for event in line.events):
            if "hlo_op" in dict(event.stats):
                kernels[event.name] += event.duration_ns / 1e6 / STEPS
                calls[event.name] += 1
    kinds: Counter[str] = Counter()
    kind_calls: Counter[str] = Counter()
    for name, milliseconds in kernels.items():
        kind = re.sub(r"[._]\d+$", "", name)[:90]
        kinds[kind] += milliseconds
        kind_calls[kind] += calls[name] // STEPS
    print(f"{kernels.total():8.2f} ms in {kind_calls.total()} kernels")
    for kind, milliseconds in kinds.most_common(rows):
        print(f"{milliseconds:8.2f} ms {kind_calls[kind]:4d} x {kind}")
    print()
    for name, milliseconds in kernels.most_common(rows):
        print(f"{milliseconds:8.2f} ms {name[:40]} {sources.get(name.replace('.', '_'), '')}")


if __name__ == "__main__":
    main()
