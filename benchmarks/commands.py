"""What a user waits for, through the real commands: python -m benchmarks.commands"""

import argparse
import dataclasses
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from audd_jax.workdir.logs import read_metrics
from benchmarks.video import AUDD
from benchmarks.worker import in_new_process
from data_pipelines.drawn.datasets import DOMAINS, draw_if_missing
from data_pipelines.storage.index import read_index, write_index
from tests.reference.workload import BATCHES

# Steps a log row, enough for the sites to even out where steps are cheap.
INTERVALS = {("gpu", "base"): 100, ("cpu", "base"): 3, ("gpu", "small"): 300, ("cpu", "small"): 30}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--config", choices=["base", "small"], default="base")
    args = parser.parse_args()
    platform = in_new_process("jax_side.machine")["platform"]
    print("\n| Command | Result |\n|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder / "cache")
        _row("`audd --help`", f"{statistics.median(_seconds('--help') for _ in range(5)):.2f} s")
        draw_if_missing(folder, DOMAINS)
        _row("Opening 200,000 frames, imports included", f"{_open_large(folder):.2f} s")
        batch, interval = BATCHES[platform, args.config]["train"], INTERVALS[platform, args.config]
        _training(folder, args.config, batch, interval)


def _training(folder: Path, config: str, batch: int, interval: int) -> None:
    source, target = DOMAINS
    settings = {"data_dir": folder, "source": source, "target": target, "pretrained": ""}
    settings |= {"batch_size": batch, "steps": 5 * interval, "checkpoint_every": 10**6}
    # One source-only step, so that all four programs are compiled.
    settings |= {"source_only_share": 1 / (5 * interval), "validation_frames": batch}
    flags = [f"--config={config}", *(f"--config.{key}={value}" for key, value in settings.items())]
    for cache in ("cold", "cached"):
        workdir = folder / cache
        start = time.perf_counter()
        command = [*AUDD, "train", *flags, f"--workdir={workdir}", "--config.log_every=1"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            while not read_metrics(workdir):
                if process.poll() is not None:
                    raise RuntimeError(process.communicate()[1])
                time.sleep(0.05)
            first_step = time.perf_counter()
            process.terminate()
            process.communicate()
        _row(f"`{config}`: to the end of the first step, {cache}", f"{first_step - start:.1f} s")
    _row(f"`{config}`: SIGTERM to saved and gone", f"{time.perf_counter() - first_step:.1f} s")
    _seconds("train", *flags, f"--workdir={workdir}", f"--config.log_every={interval}")
    rates = [row["images_per_second"] for row in read_metrics(workdir)[-4:]]
    _row(
        f"`{config}`: `train.py` from TFRecords, {batch} + {batch}",
        f"{statistics.harmonic_mean(rates):,.2f} images/s ({min(rates):,.2f} to {max(rates):,.2f})",
    )
    evaluation = _seconds("eval", f"--workdir={workdir}")
    _row(f"`{config}`: `eval.py` on 250 frames, compiling included", f"{evaluation:.1f} s")


def _open_large(folder: Path) -> float:
    """A small dataset's index, repeated: opening reads nothing else."""
    small = folder / next(iter(DOMAINS))
    index, large = read_index(small), folder / "large"
    rows = np.arange(200_000) % len(index.frames)
    large.mkdir()
    for shard in index.summary.shards:
        (large / shard).symlink_to(small / shard)
    repeated = {"frames": index.frames.iloc[rows], "labels": index.labels[rows]}
    write_index(large, dataclasses.replace(index, places=index.places[rows], **repeated))
    code = (
        "import pathlib, sys; from data_pipelines.storage.dataset import open_dataset;"
        "open_dataset(pathlib.Path(sys.argv[1]), 'large')"
    )
    start = time.perf_counter()
    subprocess.run([sys.executable, "-c", code, folder], check=True)
    return time.perf_counter() - start


def _seconds(*words: str) -> float:
    start = time.perf_counter()
    done = subprocess.run([*AUDD, *words], capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return time.perf_counter() - start


def _row(name: str, result: str) -> None:
    print(f"| {name} | {result} |", flush=True)


if __name__ == "__main__":
    main()
