"""Frames that come from the caller: generators, PIL images and the stream."""

import io
import sys

import cv2
import numpy as np
import pandas as pd
import pytest
from PIL import Image

from audd_jax import UserError
from data_pipelines.faces.finder import FaceFinder
from data_pipelines.faces.pose import head_pose
from data_pipelines.progress import progress_bar
from tests.inference.scenes import centres, scene

ANN, BOB = ("ann", 20, 40), ("bob", 160, 40)
VIDEO = np.stack([scene(("ann", 20 + 4 * n, 40), BOB) for n in range(5)] + [scene()])


def camera():
    """Fills one buffer again and again, as capture libraries do."""
    buffer = np.empty_like(VIDEO[0])
    for frame in VIDEO:
        buffer[:] = frame
        yield buffer


def test_with_fps_any_iterable_is_a_video(predictor):
    expected = predictor(VIDEO, fps=25)
    assert list(expected.timestamp.unique()) == pytest.approx(np.arange(6) / 25)
    for frames in (camera(), list(VIDEO), map(Image.fromarray, camera())):
        pd.testing.assert_frame_equal(predictor(frames, fps=25), expected)


def test_without_fps_each_is_a_photo_as_it_was_when_yielded(predictor):
    table = predictor(camera())
    assert set(table.frame) == {1} and table.input.nunique() == 6
    assert centres(table)[:-1:2] == pytest.approx(56 + 4 * np.arange(5), abs=2)


def test_a_generators_own_error_is_not_taken_for_a_broken_input(predictor):
    def frames():
        yield from VIDEO
        raise OSError("unplugged")

    with pytest.raises(OSError, match="unplugged"):
        predictor(frames(), skip_broken=True)


def test_a_pil_image_is_read_as_its_file_would_be(predictor):
    exif, file = Image.Exif(), io.BytesIO()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(VIDEO[0])).convert("RGBA").save(file, "PNG", exif=exif)
    pd.testing.assert_frame_equal(predictor(Image.open(file)), predictor(VIDEO[0]))


@pytest.mark.parametrize(
    ("given", "fps", "message"),
    [(VIDEO, 0, "fps is 0"), ([VIDEO[0], None], 25, "frame 2 is a NoneType"), (3, None, "a path")],
)
def test_what_is_no_video_is_refused(given, fps, message, predictor):
    with pytest.raises(UserError, match=message):
        predictor(given, fps=fps)


def test_the_stream_gives_the_videos_rows(predictor):
    stream, expected = predictor.stream(), predictor(VIDEO, fps=5).assign(input="stream")
    live = pd.concat([stream(frame, n / 5) for n, frame in enumerate(camera())], ignore_index=True)
    pd.testing.assert_frame_equal(live.iloc[:, :6], expected.iloc[:, :6])
    aus = list(predictor.aus)
    assert np.abs(live[aus] - expected[aus]).max(axis=None) < 0.02
    with pytest.raises(UserError, match="never before"):
        stream(VIDEO[0], 0.5)


def test_the_stream_keeps_a_number_of_people_and_finds_a_newcomer(predictor):
    stream = predictor.stream(people=2)
    scenes = [[BOB], [ANN, BOB], [BOB], [("cat", *ANN[1:]), BOB]]
    tables = [stream(scene(*each), 10 * n).sort_values("face_x") for n, each in enumerate(scenes)]
    assert [list(table.face_id) for table in tables] == [[0], [1, 0], [0], [1, 0]]


def test_the_pose_follows_a_rotation_of_the_mesh(face_models):
    from scipy.spatial.transform import Rotation

    mesh = FaceFinder().all_faces(scene(ANN))[0].mesh
    mesh = Rotation.from_euler("zy", [-head_pose(mesh).roll, -head_pose(mesh).yaw], True).apply(
        mesh
    )
    # x runs right, y down and z away from the camera.
    moved = head_pose(Rotation.from_euler("xyz", [15, 30, -20], degrees=True).apply(mesh))
    assert np.subtract(moved, head_pose(mesh)) == pytest.approx([30, 15, -20], abs=0.1)


def test_roll_is_clockwise(predictor):
    turn = cv2.getRotationMatrix2D((56, 76), -20, 1)
    tilted = cv2.warpAffine(scene(ANN), turn, (256, 160), borderMode=cv2.BORDER_REPLICATE)
    assert np.diff(predictor([scene(ANN), tilted]).roll) == pytest.approx([20], abs=3)


@pytest.mark.parametrize("terminal", [False, True])
def test_bars_are_for_terminals(terminal, monkeypatch):
    monkeypatch.setattr(sys, "stderr", log := io.StringIO())
    log.isatty = lambda: terminal
    assert list(progress_bar(range(3), "work", delay=0)) == [0, 1, 2]
    assert bool(log.getvalue()) == terminal
