"""The videos and photos that `benchmarks.video` times, made from the test data."""

import itertools
import shutil
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

import av
import cv2
import numpy as np

from data_pipelines.media.videos import read_video

RATE = 30
PHOTOS = 1000
# Each clip shows one person who moves and signs. This is the middle of their face.
CLIPS = {"book": (305, 120), "please": (315, 90), "again": (325, 110)}
_LAP = 60  # frames that are taken from a clip, and played forwards and then backwards
_NOISE = 3  # grey levels. An enlarged clip would otherwise be cheaper to decode than a camera's.


class Footage(NamedTuple):
    width: int
    height: int
    columns: int
    rows: int
    view: int  # the height in a clip's pixels of what each person's tile shows; a face is about 65
    frames: int

    @property
    def faces(self) -> int:
        return self.columns * self.rows


VIDEOS = {
    "720p video, one face": Footage(1280, 720, 1, 1, 180, 1800),
    "1080p video, two faces": Footage(1920, 1080, 2, 1, 180, 840),
    "640x480 video, one face": Footage(640, 480, 1, 1, 180, 1800),
    "720p gallery of nine": Footage(1280, 720, 3, 3, 96, 360),
}


def write_video(footage: Footage, data: Path, path: Path) -> Path:
    """Writes H.264. One lap is encoded, and its packets are repeated."""
    size = footage.width // footage.columns, footage.height // footage.rows
    tiles = [_tile(data, name, footage.view, size) for name in list(CLIPS)[: footage.faces]]
    noise = np.random.default_rng(0).normal(0, _NOISE, (footage.height + 64, footage.width, 3))
    noise = noise.round().astype(np.int16)
    with av.open(str(path), "w") as output:
        stream = output.add_stream("libx264", RATE, {"preset": "veryfast", "crf": "20", "g": "60"})
        stream.width, stream.height = footage.width, footage.height
        packets = []
        for number, moment in enumerate([*range(_LAP), *reversed(range(_LAP))]):
            image = np.zeros((footage.height, footage.width, 3), np.uint8)
            for row, column in np.ndindex(footage.rows, footage.columns):
                tile = tiles[(row + column) % len(tiles)][moment]
                image[row * size[1] :, column * size[0] :][: size[1], : size[0]] = tile
            image = cv2.add(image, noise[number % 64 :][: len(image)], dtype=cv2.CV_8U)
            frame = av.VideoFrame.from_ndarray(image, format="rgb24")
            frame.pts = number
            packets += stream.encode(frame)
        packets += stream.encode()
        lap = [(bytes(each), each.pts, each.dts, each.is_keyframe) for each in packets]
        for first in range(0, footage.frames, len(lap)):
            for content, pts, dts, is_keyframe in lap:
                packet = av.Packet(content)
                packet.stream, packet.time_base = stream, Fraction(1, RATE)
                packet.pts, packet.dts, packet.is_keyframe = pts + first, dts + first, is_keyframe
                output.mux(packet)
    return path


def _tile(data: Path, clip: str, view: int, size: tuple[int, int]) -> list[np.ndarray]:
    (x, y), half = CLIPS[clip], view * size[0] // size[1] // 2
    frames = itertools.islice(read_video(data / "clips" / f"{clip}.mkv"), _LAP)
    parts = (frame.rgb()[y - view // 2 : y + view // 2, x - half : x + half] for frame in frames)
    return [cv2.resize(part, size, interpolation=cv2.INTER_CUBIC) for part in parts]


def write_photos(data: Path, folder: Path) -> Path:
    """Copies the London Set's 540 px portraits, as often as it takes."""
    folder.mkdir()
    portraits = sorted((data / "london").glob("*/*.jpg"))
    for number, path in zip(range(PHOTOS), itertools.cycle(portraits)):
        shutil.copy(path, folder / f"{number:04}.jpg")
    return folder
