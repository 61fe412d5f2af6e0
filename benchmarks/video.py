"""`audd predict` against a plain loop that detects, aligns and scores each frame in turn.

python -m benchmarks.video WORKDIR VIDEO            # speed and agreement
python -m benchmarks.video WORKDIR VIDEO --long     # the command, at 1,000 and 10,000 frames

Both sides share the decoder, the face models, the float32 weights and the process's settings.
Each runs once before it is timed, so start-up and compiling count for neither.
"""

import argparse
import multiprocessing
import resource
import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import av
import jax
import numpy as np
import pandas as pd

from audd_jax.cli import main as cli
from audd_jax.inference.predictor import Predictor, load
from audd_jax.ops.numerics import Numerics
from audd_jax.startup import tune_process
from audd_jax.workdir.exported import open_model
from audd_jax.workdir.trained_model import TrainedModel
from data_pipelines.faces.alignment import align
from data_pipelines.faces.finder import FaceFinder
from data_pipelines.media.videos import frame_times, read_video
from data_pipelines.storage.crops import decode_crop, encode_crop

LENGTHS = (1_000, 10_000)


def plain_loop(model: TrainedModel) -> Callable[[Path], pd.DataFrame]:
    """Each frame is treated as a photo. OpenCV and XLA keep their own threads."""
    # On one face at a time, XLA's own convolutions are faster than those that suit a batch.
    detector = model.detector.clone(numerics=Numerics())
    predictor = Predictor(replace(model, detector=detector))
    finder, score = FaceFinder(), jax.jit(predictor.apply)

    def run(video: Path) -> pd.DataFrame:
        places, scores = [], []
        for frame in read_video(video):
            image = frame.rgb()
            for face in finder.all_faces(image):
                crop = decode_crop(encode_crop(align(image, face.mesh)[0]), predictor.crop_side)
                scores.append(score(predictor.params, crop[None]))  # runs while the loop goes on
                places.append((frame.number, *face.mesh[:, :2].min(0)))
        table = pd.DataFrame(places, columns=["frame", "face_x", "face_y"])
        table[list(predictor.aus)] = np.reshape(jax.device_get(scores), (-1, len(predictor.aus)))
        return table

    return run


def streamed(predictor: Predictor, video: Path) -> pd.DataFrame:
    """Returns only the last frame's rows: a live caller uses each and lets it go."""
    stream = predictor.stream()
    for frame in read_video(video):
        rows = stream(frame.rgb(), frame.seconds)
    return rows


def differences(ours: pd.DataFrame, plain: pd.DataFrame, aus: list[str]) -> np.ndarray:
    """[faces, aus]: each face of the plain loop against the one of ours in the same place."""
    pairs = plain.reset_index().merge(ours.dropna(), on="frame", suffixes=("_plain", ""))
    apart = np.hypot(pairs.face_x - pairs.face_x_plain, pairs.face_y - pairs.face_y_plain)
    near = apart < pairs.face_width / 2
    pairs = pairs.loc[apart[near].groupby(pairs["index"]).idxmin()]
    return np.abs(pairs[aus].to_numpy() - pairs[[f"{au}_plain" for au in aus]].to_numpy())


def compare(model: str, video: Path, rounds: int) -> None:
    tune_process()
    predictor, frames = load(model), len(frame_times(video))
    sides: dict[str, Callable[[Path], pd.DataFrame]] = {
        "plain loop": plain_loop(open_model(model)),
        "audd predict": predictor.predict,
        "stream": partial(streamed, predictor),
    }
    plain, ours, _ = (run(video) for run in sides.values())
    # In turns, so that a busy spell of the machine falls on both.
    times = [[_timed(run, video, frames) for run in sides.values()] for _ in range(rounds)]
    print(f"{video.name}: {frames} frames, median of {rounds} rounds")
    for name, (wall, cpu) in zip(sides, np.median(times, axis=0), strict=True):
        print(f"{name:13}{wall:6.1f} ms a frame ({1000 / wall:.0f} a second), {cpu:.1f} ms of CPU")
    live = np.median([np.divide(stream, whole) for _, whole, stream in times], axis=0)
    print(f"the stream takes {live[0]:.2f} times as long, and {live[1]:.2f} times the CPU")
    ratios = sorted(slow[0] / fast[0] for slow, fast, _ in times)
    print(f"speed-up     {statistics.median(ratios):6.1f} ({ratios[0]:.1f} to {ratios[-1]:.1f})")
    apart = differences(ours, plain, list(predictor.aus))
    print(f"faces        {len(plain)} plain, {ours.success.sum()} ours, {len(apart)} in both")
    if len(apart):
        # A model that answers the same to every face would agree with anything.
        spread = plain[list(predictor.aus)].std().mean()
        print(
            f"probabilities differ by {apart.mean():.4f} on average and {apart.max():.3f} at most; "
            f"their standard deviation over the video is {spread:.3f}"
        )


def lengthen(model: str, video: Path) -> None:
    for length in LENGTHS:
        with tempfile.TemporaryDirectory() as scratch:
            looped = _looped(video, length, Path(scratch) / "looped.mkv")
            # A process each, since peak memory never falls.
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                wall, cpu, peak = pool.submit(_alone, model, video, looped).result()
        print(
            f"{length:6,} frames: {wall:.1f} ms a frame, {cpu:.1f} ms of CPU, {peak:.0f} MB peak",
            flush=True,
        )


def _alone(model: str, warm_up: Path, video: Path) -> tuple[float, float, float]:
    def command(path: Path) -> None:
        with tempfile.TemporaryDirectory() as out:
            cli.main(["predict", model, str(path), f"--out={out}/aus.csv", f"--overlay={out}"])

    command(warm_up)
    wall, cpu = _timed(command, video, len(frame_times(video)))
    return wall, cpu, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024  # KB on Linux


def _looped(video: Path, length: int, path: Path) -> Path:
    """The video's own packets over and over, so that decoding costs the same."""
    times = frame_times(video)
    period = times[-1] + np.median(np.diff(times))
    with av.open(str(path), "w") as output:
        for lap, first in enumerate(range(0, length, len(times))):
            with av.open(str(video)) as source:
                if not lap:
                    stream = output.add_stream_from_template(source.streams.video[0])
                packets = [packet for packet in source.demux(video=0) if packet.size]
                for index, packet in enumerate(packets[: length - first], first):
                    assert packet.pts is not None and packet.time_base
                    packet.pts += round((lap + 1) * period / packet.time_base)
                    packet.dts = index  # Matroska stores none, but they must rise
                    packet.stream = stream
                    output.mux(packet)
    return path


def _timed(run: Callable[[Path], object], video: Path, frames: int) -> tuple[float, float]:
    """Milliseconds a frame, on the clock and of CPU time over all threads."""
    wall, cpu = time.perf_counter(), time.process_time()
    run(video)
    return 1000 * (time.perf_counter() - wall) / frames, 1000 * (time.process_time() - cpu) / frames


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("model", metavar="WORKDIR")
    parser.add_argument("video", metavar="VIDEO", type=Path)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--long", action="store_true", help="loop the video to 10,000 frames")
    args = parser.parse_args()
    if args.long:
        lengthen(args.model, args.video)
    else:
        compare(args.model, args.video, args.rounds)


if __name__ == "__main__":
    main()
