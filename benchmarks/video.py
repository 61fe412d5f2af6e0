"""`audd predict builtin` beside MediaPipe, as whole commands; then `audd prepare` and `small`.

python -m benchmarks.video PEER_PYTHON [--only video photos prepare small] [--rounds 3]

PEER_PYTHON is the interpreter of an environment that has mediapipe. `make bench` makes one.
"""

import argparse
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks import footage
from benchmarks.worker import in_new_process
from data_pipelines.cores import usable_cores
from tests.data.measure import bp4d_sized

AUDD = [sys.executable, "-c", "import sys; from audd_jax.cli.main import main; sys.exit(main())"]
DATA = Path(os.environ.get("AUDD_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
BP4D_FRAMES = 2000
HEADER = """\
| Work | audd-jax | Peer | Ours is | ms of CPU each: ours, peer's | Faces found: ours, peer's |
|---|---|---|---|---|---|"""
Rows = Iterator[list[str]]


class Cost(NamedTuple):
    wall: float
    cpu: float


def cost_of(*command: object) -> Cost:
    """Returns a command's seconds from its start to its exit, and those of all its threads."""
    before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    wall, after = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return Cost(wall, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime)


class Bench:
    def __init__(self, peer_python: Path, folder: Path, rounds: int) -> None:
        script, model = Path(__file__).with_name("mediapipe_side.py"), "face_landmarker.task"
        self._peer = peer_python, script, DATA / "face-models" / model
        self._folder, self._rounds = folder, rounds
        self._photos = footage.write_photos(DATA, folder / "photos")
        self._photo = min(self._photos.iterdir())

    def warm_up(self) -> None:
        """Lets both sides compile their source and read their libraries once."""
        self._side_by_side("", self._photo, 1, "", rounds=1)

    def video(self) -> Rows:
        for name, video in footage.VIDEOS.items():
            path = footage.write_video(video, DATA, self._folder / "video.mp4")
            name = f"{name}, {video.frames:,} frames"
            yield self._side_by_side(name, path, video.frames, "frames", video.faces)

    def photos(self) -> Rows:
        yield self._side_by_side("One photo", self._photo, 1, "", rounds=max(self._rounds, 5))
        name = f"A folder of {footage.PHOTOS:,} photos"
        yield self._side_by_side(name, self._photos, footage.PHOTOS, "photos")

    def prepare(self) -> Rows:
        bp4d_sized(source := self._folder / "bp4d", BP4D_FRAMES)
        command, data_dir, costs = (*AUDD, "prepare", "bp4d", source), self._folder / "data", []
        for _ in range(self._rounds):
            costs.append(cost_of(*command, f"--data-dir={data_dir}"))
            shutil.rmtree(data_dir)
        wall, cpu = np.median(costs, axis=0) / BP4D_FRAMES
        name = f"`audd prepare`, {BP4D_FRAMES:,} frames of BP4D's size"
        yield [name, f"{1 / wall:,.0f} frames/s", "", "", f"{1000 * cpu:.1f}", ""]

    def small(self) -> Rows:
        from audd_jax.settings.loading import flatten
        from tests.reference.workload import BATCHES, benchmark_config

        batch = BATCHES["cpu", "small"]["infer"]
        config = benchmark_config("small", {"batch_size": batch})
        ours = in_new_process("int8_side.infer", config=flatten(config), seconds=3)
        job = {"task": "infer", "batch": batch, "seconds": 3, "dtype": ours["best_dtype"]}
        peer = in_new_process("torch_side.measure", config=config.to_dict(), mode="default", **job)
        name = f"`small` in 8 bits, beside compiled PyTorch in {job['dtype']}"
        rates = (f"{side['median']:,.0f} images/s" for side in (ours, peer))
        yield [name, *rates, f"{ours['median'] / peer['median']:.2f}x", "", ""]

    def _side_by_side(
        self, name: str, source: Path, count: int, unit: str, faces: int = 1, rounds: int = 0
    ) -> list[str]:
        ours, theirs = self._folder / "ours.csv", self._folder / "theirs.csv"
        commands = (
            (*AUDD, "predict", "builtin", source, f"--out={ours}", "--overwrite"),
            (*self._peer, source, faces, theirs),
        )
        # In turns, so that a busy spell of the machine falls on both.
        costs = [[cost_of(*each) for each in commands] for _ in range(rounds or self._rounds)]
        walls, cpus = np.median(costs, axis=0).T
        found = pd.read_csv(ours)["success"].sum(), len(theirs.read_text().splitlines())
        return [
            name,
            *(f"{count / wall:,.0f} {unit}/s" if unit else f"{wall:.2f} s" for wall in walls),
            f"{walls[1] / walls[0]:.2f}x",
            ", ".join(f"{1000 * cpu / count:,.{1 if unit else 0}f}" for cpu in cpus),
            ", ".join(f"{number / (count * faces):.0%}" for number in found),
        ]


def main() -> None:
    parts = ["video", "photos", "prepare", "small"]
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("peer", metavar="PEER_PYTHON", type=Path)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--rounds", type=int, default=1, help="the median is shown")
    args = parser.parse_args()
    if not (DATA / "clips").is_dir():
        parser.error("needs the test data in ../shared/data or $AUDD_TEST_DATA")
    os.environ["AUDD_FACE_MODELS"] = str(DATA / "face-models")
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    print(f"Cores: {usable_cores()}\n\n{HEADER}", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(args.peer, Path(scratch), args.rounds)
        bench.warm_up()
        for part in args.only:
            for row in getattr(bench, part)():
                print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
