"""Finding faces, and a crop that stays put."""

import cv2
import numpy as np
import pooch
import pytest
from PIL import Image

from data_pipelines.errors import UserError
from data_pipelines.faces import model_files
from data_pipelines.faces.alignment import align, crop_transform, resize_given_crop
from data_pipelines.faces.detection import detect_faces
from data_pipelines.faces.finder import FaceFinder
from data_pipelines.faces.warp import similarity, warp
from data_pipelines.media.photos import read_photo
from tests import needs
from tests.data.numbered_frames import face, numbered_frame, shown, write


@pytest.fixture(scope="module")
def finder(face_models):
    return FaceFinder()


@pytest.fixture(scope="module")
def portrait():
    return read_photo(needs.shared("london") / "neutral/001_03.jpg")


def crop_of(finder, image):
    return align(image, finder.largest_face(image)[0].mesh)


def scene(height, width, *placed):
    image = np.full((height, width, 3), 110, np.uint8)
    for picture, side, left, top in placed:
        small = cv2.resize(picture, (side, side), interpolation=cv2.INTER_AREA)
        image[top : top + side, left : left + side] = small
    return image


@pytest.mark.parametrize("factor", [1, 2, 3, 8])
def test_shrinking_agrees_with_pillow(factor):
    source = np.random.default_rng(0).integers(0, 256, (40 // factor, 40 // factor, 3), np.uint8)
    source = np.asarray(Image.fromarray(source).resize((600, 600), Image.Resampling.BICUBIC))
    box = (31, 17, 31 + 64 * factor, 17 + 64 * factor)
    expected = np.asarray(Image.fromarray(source).resize((64, 64), Image.Resampling.BOX, box))
    transform = similarity(np.array(box[:2]), np.array([1, 0]), 1 / factor, (0, 0))
    assert np.abs(warp(source, transform, 64).astype(int) - expected).mean() < 2


@pytest.mark.parametrize("scale", [0.55, 0.3, 0.11])
def test_detail_too_fine_for_the_crop_turns_grey(scale):
    checks = (255 * (np.indices((900, 900)).sum(0) % 2)).astype(np.uint8)
    transform = similarity(np.array([450, 450]), np.array([1, 0.2]), scale, (32, 32))
    assert warp(checks, transform, 64).std() < 5  # plain bilinear sampling gives over 40


def test_a_given_crop_is_padded_and_not_stretched():
    np.testing.assert_array_equal(resize_given_crop(face()), face())
    np.testing.assert_array_equal(
        resize_given_crop(face()[:, 28:228])[:, 28:228], face()[:, 28:228]
    )


def test_real_faces_fill_the_central_224(finder):
    photos = sorted(needs.shared("london").glob("*/*.jpg"))[::17]
    points = np.array([crop_of(finder, read_photo(photo))[1] for photo in photos])
    np.testing.assert_allclose(points[:, [33, 263]].mean(0), [[70, 90], [186, 90]], atol=2)
    brows, chins = points[:, 105, 1], points[:, 152, 1]
    assert brows.min() > 40 and 228 < np.median(chins) < 242


@pytest.mark.parametrize(("degrees", "scale"), [(25, 1), (-20, 0.6), (0, 3)])
def test_the_crop_ignores_the_cameras_roll_and_zoom(degrees, scale, finder, portrait):
    moved = Image.fromarray(portrait).rotate(degrees, Image.Resampling.BICUBIC, fillcolor="white")
    moved = np.asarray(moved.resize((round(540 * scale),) * 2))
    (crop, points), (expected, expected_points) = crop_of(finder, moved), crop_of(finder, portrait)
    assert np.linalg.norm(points - expected_points, axis=1).mean() < 3
    assert np.abs(crop.astype(int) - expected).mean() < 8


def test_the_crop_ignores_expression_and_its_scale_ignores_yaw(finder):
    mesh = finder.largest_face(face())[0].mesh
    acted = mesh.copy()
    acted[[61, 291, 13, 14, 152, 105, 334, 107, 336, 159, 386]] += 9  # mouth, chin, brows, lids
    np.testing.assert_array_equal(crop_transform(acted), crop_transform(mesh))
    turned = mesh @ cv2.Rodrigues(np.radians([0, 35, 0]))[0]
    areas = [np.linalg.det(crop_transform(points)[:, :2]) for points in (mesh, turned)]
    assert areas[0] == pytest.approx(areas[1])


def test_a_mesh_follows_a_moving_face_and_notices_that_it_has_gone(finder):
    before, after = (scene(480, 640, (face(), 200, left, 90)) for left in (200, 212))
    mesh = finder.largest_face(before)[0].mesh
    shift = finder.fitter.from_mesh(after, finder.fitter.from_mesh(after, mesh)) - mesh
    np.testing.assert_allclose(shift.mean(0), [12, 0, 0], atol=1.5)
    assert finder.fitter.from_mesh(scene(480, 640), mesh) is None


@pytest.mark.parametrize("name", ["six_faces_montage.jpg", "astronaut.png", "noface_cat.png"])
def test_detections_are_those_of_opencvs_own_yunet(name, face_models):
    image = np.ascontiguousarray(read_photo(needs.shared("photos") / name)[:500, :630])
    padded = cv2.copyMakeBorder(image[..., ::-1], *[16] * 4, cv2.BORDER_CONSTANT)
    weights = np.frombuffer(model_files.model_bytes(model_files.YUNET), np.uint8)
    reference = cv2.FaceDetectorYN.create("onnx", weights, weights[:0], padded.shape[1::-1], 0.6)
    rows = reference.detect(padded)[1]
    rows = np.empty((0, 15)) if rows is None else rows[np.argsort(-rows[:, 2] * rows[:, 3])]
    found = detect_faces(image, max(image.shape))
    ours = np.reshape([[*each.box, *each.eyes.flat, each.confidence] for each in found], (-1, 9))
    theirs = rows[:, [*range(8), 14]] - [16, 16, 0, 0, 16, 16, 16, 16, 0]
    np.testing.assert_allclose(ours, theirs, atol=1e-3)


def test_the_mesh_is_that_of_opencvs_own_runtime(finder, portrait):
    image = cv2.resize(portrait[80:500, 60:480], (192, 192), interpolation=cv2.INTER_AREA)
    weights = np.frombuffer(model_files.model_bytes(model_files.FACE_MESH), np.uint8)
    reference = cv2.dnn.readNetFromTFLite(weights)
    reference.setInput(cv2.dnn.blobFromImage(image, 1 / 255))
    square = np.full((468, 3), 32.0)  # a level face whose surroundings are the whole picture
    square[263, 0] = square[0, 1] = 160
    expected = reference.forward("conv2d_21").reshape(-1, 3)
    np.testing.assert_allclose(finder.fitter.from_mesh(image, square), expected, atol=1e-3)


def test_a_100_px_face_in_a_4k_frame(finder, portrait):
    head = portrait[110:450, 100:440]  # the face is about 240 of these 340 px high
    found, several = finder.largest_face(scene(2160, 3840, (head, 140, 3000, 400)))
    assert 85 < found.detection.box[3] < 115 and not several
    np.testing.assert_allclose(found.mesh[:, :2].mean(0), [3070, 470], atol=20)


def test_all_faces_finds_each_size_once(finder, portrait):
    image = scene(1080, 1920, (portrait, 1000, 0, 0), (portrait, 120, 1500, 300))
    assert [face.mesh[1, 0] > 1500 for face in finder.all_faces(image)] == [False, True]


def test_the_largest_face_takes_the_label(tmp_path, prepare, face_models, capsys):
    image = scene(300, 480, (numbered_frame(1), 150, 10, 60), (numbered_frame(2), 220, 220, 30))
    assert shown(prepare("media", write(tmp_path / "two.png", image)).jpeg(0))[0] == 2
    assert "several faces, of which the largest was kept: 1" in capsys.readouterr().out


def test_real_photos(prepare, face_models):
    dataset = prepare("media", needs.shared("photos"))
    reasons = dict(zip(dataset.left_out.subject, dataset.left_out.reason, strict=True))
    reasons.pop("profile_gray_camera.png", None)  # the mesh may or may not accept a profile
    assert reasons == {"noface_cat.png": "no face", "truncated.jpg": "unreadable"}
    rows = dataset.frames.index[dataset.frames.subject.str.contains("astronaut")]
    points = np.array([dataset.landmarks(row) for row in rows])
    assert len(points) == 4 and np.abs(points - points[0]).mean(axis=(1, 2)).max() < 1


def test_models_that_cant_be_had_say_how_to_supply_them(tmp_path, monkeypatch):
    def offline(*arguments):
        raise ConnectionError

    monkeypatch.setattr(pooch, "retrieve", offline)
    monkeypatch.delenv("AUDD_FACE_MODELS", raising=False)
    with pytest.raises(UserError, match=r"can't download.*AUDD_FACE_MODELS"):
        model_files.model_bytes(model_files.YUNET)
    monkeypatch.setenv("AUDD_FACE_MODELS", str(tmp_path))
    with pytest.raises(UserError, match="not in the folder AUDD_FACE_MODELS names"):
        model_files.model_bytes(model_files.YUNET)
    write(tmp_path / model_files.YUNET.name, "<html>")
    with pytest.raises(UserError, match="damaged or another version"):
        model_files.model_bytes(model_files.YUNET)
