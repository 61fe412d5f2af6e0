"""Time and memory of `audd prepare bp4d`: `python -m tests.data.measure 500 5000`. Not a test.

The frames have BP4D's size and show a drawn face under sensor noise. Linux only.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np

from tests.data.numbered_frames import face, write

SEQUENCE_LENGTH = 500
AUDD = "import sys; from audd_jax.cli.main import main; sys.exit(main())"


def bp4d_sized(folder, frames):
    image = cv2.copyMakeBorder(
        cv2.resize(face(), (900, 900)), 260, 232, 70, 70, cv2.BORDER_REPLICATE
    )
    noisy = image + np.random.default_rng(0).normal(0, 4, (1392, 1040, 1))
    original = write(folder / "frame.jpg", noisy.clip(0, 255).astype(np.uint8))
    for task in range(frames // SEQUENCE_LENGTH):
        rows = "".join(f"{frame + 1},0,1,0\n" for frame in range(SEQUENCE_LENGTH))
        write(folder / f"AUCoding/F001_T{task}.csv", "0,1,2,3\n" + rows)
        (folder / f"F001/T{task}").mkdir(parents=True)
        for frame in range(SEQUENCE_LENGTH):
            (folder / f"F001/T{task}/{frame}.jpg").hardlink_to(original)
    return original.stat().st_size


def measure(frames):
    with tempfile.TemporaryDirectory() as scratch:
        size = bp4d_sized(Path(scratch), frames)
        command = [sys.executable, "-c", AUDD, "prepare", "bp4d", scratch]
        start = time.perf_counter()
        child = subprocess.Popen([*command, "--data-dir", f"{scratch}/out"], stdout=subprocess.PIPE)
        _, status, usage = os.wait4(child.pid, 0)
        assert status == 0 and f"{frames:,} kept" in child.stdout.read().decode()
    cpu, wall = usage.ru_utime + usage.ru_stime, time.perf_counter() - start
    print(
        f"{frames:,} frames of {size // 1000} kB: {1000 * cpu / frames:.1f} ms of CPU each, "
        f"{wall:.0f} s in all, peak memory {usage.ru_maxrss // 1024} MB"
    )


if __name__ == "__main__":
    for count in sys.argv[1:]:
        measure(int(count))
