"""The peer's whole command: MediaPipe's Face Landmarker writes each face's blendshapes to a CSV.

It runs in an environment of its own, so it imports nothing of this project.

python benchmarks/mediapipe_side.py face_landmarker.task VIDEO_OR_PHOTOS FACES OUT.csv
"""

import csv
import sys
from collections.abc import Iterator
from pathlib import Path

import cv2
import mediapipe as mp
import numpy as np
from mediapipe.tasks.python import BaseOptions, vision


def frames(video: Path) -> Iterator[np.ndarray]:
    capture = cv2.VideoCapture(str(video))
    while (frame := capture.read()[1]) is not None:
        yield frame


def main(model: str, source: Path, faces: int, out: Path) -> None:
    is_video = source.is_file() and source.suffix != ".jpg"
    options = vision.FaceLandmarkerOptions(
        BaseOptions(model),
        vision.RunningMode.VIDEO if is_video else vision.RunningMode.IMAGE,
        # It searches only while it has fewer, so the true number is its fastest setting.
        num_faces=faces,
        output_face_blendshapes=True,
    )
    photos = sorted(source.iterdir()) if source.is_dir() else [source]
    pictures = frames(source) if is_video else (cv2.imread(str(path)) for path in photos)
    with vision.FaceLandmarker.create_from_options(options) as landmarker, out.open("w") as file:
        table = csv.writer(file)
        for number, picture in enumerate(pictures):
            image = mp.Image(mp.ImageFormat.SRGB, cv2.cvtColor(picture, cv2.COLOR_BGR2RGB))
            if is_video:
                found = landmarker.detect_for_video(image, number * 1000 // 30)
            else:
                found = landmarker.detect(image)
            for shapes in found.face_blendshapes:
                table.writerow([number, *(f"{shape.score:.6f}" for shape in shapes)])


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]), Path(sys.argv[4]))
