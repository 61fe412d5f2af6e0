"""`audd predict`: its table, its pictures, and what it does with bad input."""

import json
import shutil
import struct
import zlib
from pathlib import Path

import av
import numpy as np
import pandas as pd
import pytest
from PIL import Image

from audd_jax.inference import overlay
from data_pipelines.faces.mesh import MeshFitter
from data_pipelines.media.photos import read_photo
from data_pipelines.media.videos import check_whole, read_video
from tests import needs
from tests.data.numbered_frames import encode, write, write_video
from tests.data.recordings import lose_packet, record, textured
from tests.inference.conftest import THRESHOLDS
from tests.inference.scenes import centres, scene

AUS = ["AU01", "AU02", "AU04", "AU06", "AU12"]
BOX = ["face_x", "face_y", "face_width", "face_height"]
ONE, TWO, NOBODY = scene(("ann", 20, 40)), scene(("ann", 20, 40), ("bob", 160, 40)), scene()


def test_rows_and_columns(predict):
    write_video(Path("in/day 1/a.mp4"), [TWO, NOBODY, ONE], milliseconds=[0, 40, 500])
    write(Path("in/b.png"), ONE)
    write(Path("in/notes.txt"), "not a picture")
    table = predict("in", "in/b.png")
    assert list(table) == [
        *["input", "frame", "face_id", "timestamp", "confidence", "success", *BOX],
        *["yaw", "pitch", "roll", "profile", "tiny", "damaged"],
        *["covered_brows", "covered_eyes", "covered_mouth"],
        *["turned", *AUS, *(f"{au}_c" for au in AUS)],
    ]
    assert table[["input", "frame", "face_id", "timestamp", "success"]].fillna(
        -1
    ).values.tolist() == [
        ["in/b.png", 1, 0, 0.0, 1],
        ["in/day 1/a.mp4", 1, 0, 0.0, 1],
        ["in/day 1/a.mp4", 1, 1, 0.0, 1],
        ["in/day 1/a.mp4", 2, -1, 0.04, 0],
        ["in/day 1/a.mp4", 3, 0, 0.5, 1],
    ]
    assert (
        Path("aus.csv").read_text().splitlines()[4].endswith(",2,,0.04,0.0,0,,,,,,,,,,0" + "," * 14)
    )
    faces = table[table.success == 1]
    assert centres(faces) == pytest.approx([56, 56, 196, 56], abs=4)
    assert (faces.filter(like="_c").to_numpy() == (faces[AUS].to_numpy() >= THRESHOLDS)).all()


def test_phone_rotation_and_exif(predict):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(ONE)).save("turned.png", exif=exif)
    write_video(Path("turned.mp4"), [np.rot90(ONE, -1)], rotation=90)
    table = predict(write(Path("upright.png"), ONE), "turned.png", "turned.mp4")
    assert table[BOX + AUS].iloc[1].equals(table[BOX + AUS].iloc[0])
    assert list(table[BOX].iloc[2]) == pytest.approx(list(table[BOX].iloc[0]), abs=2)


def test_a_100_px_face_in_a_4k_frame(predictor):
    frame = np.pad(scene(("ann", 0, 0), side=118), ((1900, 100), (3000, 584), (0, 0)), "edge")
    table = predictor(frame)
    assert frame.shape[:2] == (2160, 3840) and table.face_height.item() < 105
    assert centres(table) == pytest.approx([3059], abs=5)


def test_a_tiny_face_is_flagged(predictor):
    table = predictor([ONE, scene(("ann", 20, 40), side=38)])
    assert table[["success", "tiny", "profile"]].values.tolist() == [[1, 0, 0], [1, 1, 0]]


def test_real_photos(predict, capsys):
    table = predict(needs.shared("photos"), status=1)
    names = table.input.map(lambda name: Path(name).stem)
    assert table.success.groupby(names).sum().to_dict() == {
        **dict.fromkeys(["astronaut", "cmyk_astronaut", "exif6_astronaut", "rgba_astronaut"], 1),
        **{"noface_cat": 0, "profile_gray_camera": 1, "six_faces_montage": 6},
    }
    assert list(names[table.profile == 1]) == ["profile_gray_camera"]
    assert "truncated.jpg" in capsys.readouterr().err


def test_broken_files_are_named_and_the_rest_is_done(predict, capsys):
    png = encode(ONE, "PNG")
    header = b"IHDR" + struct.pack(">II", 15_000, 15_000) + png[24:29]
    reasons = {
        "cut.jpg": (encode(ONE)[:900], "damaged"),
        "empty.mp4": (b"", "not a readable video"),
        "notes.txt": (b"words", "not named as a photo"),
        "huge.png": (
            png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:],
            "more than 200 megapixels",
        ),
    }
    broken = [write(Path(name), content) for name, (content, _) in reasons.items()]
    table = predict(*broken, "gone.mp4", write(Path("good.png"), ONE), status=1)
    assert list(table.input) == ["good.png"]
    errors = capsys.readouterr().err
    assert all(f"{name}: {reason}" in errors for name, (_, reason) in reasons.items())
    assert "gone.mp4: no such file" in errors and "Traceback" not in errors


def test_no_table_is_written_when_nothing_can_be_read(predict):
    assert predict("gone.jpg", status=1) is None


@pytest.mark.parametrize("suffix", ["mkv", "avi"])
def test_a_video_cut_between_two_frames_is_broken(suffix, predict, capsys):
    images = np.random.default_rng(0).integers(256, size=(40, 16, 16, 3), dtype=np.uint8)
    video = write_video(Path(f"a.{suffix}"), images, codec="libx264")
    check_whole(video)
    with av.open(str(video)) as container:
        cut = [packet.pos for packet in container.demux()][20]
    table = predict(write(video, video.read_bytes()[:cut]), "--overlay=seen", status=1)
    assert 10 < len(table) <= 20
    assert f"(frames 1 to {len(table)} are coded)" in capsys.readouterr().err


def test_a_lost_packet_leaves_marked_rows_and_the_rest_is_coded(predict, tiny_run, capsys):
    video = record(Path("a.MTS"), map(textured, range(1, 31)))
    whole = predict(video, "--aligned", model=tiny_run).set_index("frame")
    table = predict(lose_packet(video, 15, 0), "--aligned", "--overwrite", model=tiny_run)
    damaged, intact = (table[table.damaged == flag].set_index("frame") for flag in (1, 0))
    assert len(damaged) and damaged[AUS].isna().all(axis=None) and intact.index[-1] == 30
    pd.testing.assert_frame_equal(intact, whole.loc[intact.index], check_dtype=False)
    assert f"a.MTS: {len(damaged)} frames are damaged" in capsys.readouterr().err


def test_every_page_is_coded_past_a_locked_folder(predict, monkeypatch, capsys):
    write(Path("in/locked\x1b[2J/a.png"), ONE)
    Image.fromarray(ONE).save("in/a.tif", save_all=True, append_images=[Image.fromarray(NOBODY)])
    monkeypatch.setattr("os.access", lambda path, _: "locked\x1b" not in str(path))
    table = predict("in", "--overlay=seen", status=1)
    assert table[["frame", "success"]].values.tolist() == [[1, 1], [2, 0]]
    errors = capsys.readouterr().err
    assert r"locked\x1b[2J: this folder can't be opened" in errors and "\x1b[2J" not in errors


def test_an_internal_error_is_not_a_missing_face(predict, predictor, monkeypatch, capsys):
    monkeypatch.setattr(MeshFitter, "from_mesh", lambda *_: 1 / 0)
    inputs = write_video(Path("a.mp4"), [ONE] * 2), write(Path("wall.png"), NOBODY)
    assert list(predict(*inputs, status=1).input) == ["wall.png"]
    assert "a.mp4: internal error" in capsys.readouterr().err
    with pytest.raises(ZeroDivisionError):
        predictor(ONE, skip_broken=True)


def test_names_stay_text(predict):
    write_video(Path("=$\\bad{$.mp4"), [ONE])
    table = predict(write(Path("@a,b.png"), ONE), "=$\\bad{$.mp4", "--overlay=seen")
    assert list(table.input) == ["'@a,b.png", "'=$\\bad{$.mp4"]


def test_nothing_is_overwritten_unasked(predict):
    photo = write(Path("a.png"), ONE)
    write(Path("aus.csv"), "mine\n1\n")
    assert list(predict(photo, status=1)) == ["mine"]
    Path("aus.csv").unlink()
    overlay = write(Path("seen/a.png.overlay.jpg"), "mine")
    assert predict(photo, "--overlay=seen", status=1) is None and overlay.read_text() == "mine"
    assert len(predict(photo, "--overlay=seen", "--overwrite")) == 1


def test_overlays(predict):
    write_video(Path("in/a.mkv"), [TWO, NOBODY, ONE], milliseconds=[0, 40, 500])
    write(Path("in/x/a.png"), ONE)
    write(Path("in/y/a.png"), NOBODY[:101, :203])
    table = predict("in", "--overlay=in/seen")
    assert sorted(str(path.relative_to("in/seen")) for path in Path("in/seen").rglob("*.*")) == [
        *["a.mkv.overlay.mp4", "a.mkv.timeline-0.png", "a.mkv.timeline-1.png"],
        *["x/a.png.overlay.jpg", "y/a.png.overlay.jpg"],
    ]
    frames = read_video(Path("in/seen/a.mkv.overlay.mp4"))
    assert [frame.seconds for frame in frames] == pytest.approx([0, 0.04, 0.5])

    picture, face = read_photo(Path("in/seen/x/a.png.overlay.jpg")), table.iloc[-2]
    orange = np.abs(picture.astype(int) - (230, 159, 0)).max(-1) < 40
    left, top, width, height = (2.5 * face[BOX].astype(float)).round().astype(int)
    assert orange[top + height, left : left + width].all()
    bars = orange[35:125:18, 640:].sum(axis=1)
    assert bars == pytest.approx(list(80 * face[AUS] * face.filter(like="_c").values), abs=3)
    pd.testing.assert_frame_equal(predict("in", "--overwrite"), table)  # leaves its own out


def test_a_failed_overlay_does_not_cost_the_rows(predict, monkeypatch):
    monkeypatch.setattr(overlay, "write_overlay", lambda *_: Path("no/folder").read_bytes())
    assert len(predict(write(Path("a.png"), ONE), "--overlay=seen", status=1)) == 1


def test_alignments_are_never_mixed(predict, tiny_run, capsys):
    photo = write(Path("a.png"), ONE)
    assert predict(photo, model=tiny_run, status=1) is None
    assert "add --aligned" in capsys.readouterr().err
    assert predict(photo, "--aligned", status=1) is None
    assert "Leave out --aligned" in capsys.readouterr().err
    assert list(predict(photo, "--aligned", model=tiny_run).success) == [1]


def test_a_collapsed_run_is_called_one(predict, tiny_run, capsys):
    workdir = shutil.copytree(tiny_run, Path("run"))
    rows = [{"step": 4, "validation_f1": 80}, {"step": 10, "validation_f1": 20}]
    lines = [json.dumps(row | {"always_present_f1": 40}) + "\n" for row in rows]
    write(workdir / "metrics.jsonl", "".join(lines))
    predict(write(Path("a.png"), ONE), "--aligned", model=workdir)
    assert "collapsed" in capsys.readouterr().err
