"""Photos and videos are decoded as a viewer shows them."""

import os
import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from data_pipelines.media.errors import TooLarge, Unreadable
from data_pipelines.media.photos import read_photo
from data_pipelines.media.videos import frame_times, read_video
from tests.data.numbered_frames import encode, in_a_scene, numbered_frame, shown, write, write_video

SCENE = in_a_scene(numbered_frame(5))
# How the pixels are stored under each EXIF orientation.
STORED = {
    1: SCENE,
    2: SCENE[:, ::-1],
    3: SCENE[::-1, ::-1],
    4: SCENE[::-1],
    5: SCENE.transpose(1, 0, 2),
    6: np.rot90(SCENE),
    7: SCENE[::-1, ::-1].transpose(1, 0, 2),
    8: np.rot90(SCENE, -1),
}


@pytest.mark.parametrize("orientation", STORED)
@pytest.mark.parametrize("suffix", ["jpg", "png", "tif"])
def test_exif_orientation(orientation, suffix, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(STORED[orientation]).save(tmp_path / f"a.{suffix}", exif=exif)
    assert np.abs(read_photo(tmp_path / f"a.{suffix}").astype(int) - SCENE).mean() < 4


def test_an_exif_tag_of_the_wrong_type_does_no_harm(tmp_path):
    orientation, text_for_a_resolution = (0x0112, 3, 1, b"\6\0"), (0x011A, 2, 3, b"72")
    tags = b"".join(struct.pack("<HHI4s", *tag) for tag in (orientation, text_for_a_resolution))
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + tags + bytes(4)
    Image.fromarray(STORED[6]).save(tmp_path / "a.jpg", exif=exif)
    assert np.abs(read_photo(tmp_path / "a.jpg").astype(int) - SCENE).mean() < 4


def test_every_colour_mode_gives_the_crop_of_its_rgb_equal(tmp_path, prepare, face_models):
    rgb, grey = Image.fromarray(SCENE), SCENE[..., 1]
    palette = rgb.quantize()
    palette.info["transparency"] = bytes([255] * 255 + [128])
    colours = np.array(palette.getpalette(), np.uint8).reshape(-1, 3)
    grey_equal = np.dstack([grey] * 3)
    cases = {
        "grey.png": (Image.fromarray(grey), grey_equal),
        "grey16.png": (Image.fromarray(grey.astype(np.uint16) * 257), grey_equal),
        "grey16.tif": (Image.fromarray(grey.astype(np.uint16) * 257), grey_equal),
        "grey16.pgm": (Image.fromarray(grey.astype(np.uint16) * 257), grey_equal),
        "palette.png": (palette, colours[np.asarray(palette)]),
        "rgba.png": (rgb.convert("RGBA"), SCENE),
        "cmyk.tif": (rgb.convert("CMYK"), SCENE),
    }
    for name, (photo, equal) in cases.items():
        write(tmp_path / "in" / f"{name}.equal.png", equal)
        photo.save(tmp_path / "in" / name)
    frames = prepare("media", tmp_path / "in").frames
    digests = dict(zip(frames.subject, frames.digest, strict=True))
    assert [name for name in cases if digests[name] != digests[f"{name}.equal.png"]] == []


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "BMP", "WEBP"])
@pytest.mark.parametrize("share", [0, 0.01, 0.5, 0.95])
def test_a_truncated_photo_is_unreadable(kind, share, tmp_path):
    content = encode(SCENE, kind)
    with pytest.raises(Unreadable, match="cut"):
        read_photo(write(tmp_path / "cut", content[: int(share * len(content))]))


@pytest.mark.parametrize("side", [14_200, 60_000])
def test_a_huge_photo_is_refused_from_its_header(side, tmp_path):
    png = encode(SCENE, "PNG")
    header = b"IHDR" + struct.pack(">II", side, side) + png[24:29]
    huge = png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:]
    with pytest.raises(TooLarge, match="200 megapixels"):
        read_photo(write(tmp_path / "huge.png", huge))


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
def test_a_variable_frame_rate_keeps_its_times(suffix, tmp_path):
    milliseconds = [0, 40, 80, 500, 510, 1200]
    images = [numbered_frame(number) for number in range(1, 7)]
    video = write_video(tmp_path / f"vidéo: 1.{suffix}", images, milliseconds=milliseconds)
    frames = list(read_video(video))
    assert [(frame.number, shown(frame.rgb())[0]) for frame in frames] == [
        (number, number) for number in range(1, 7)
    ]
    assert [1000 * frame.seconds for frame in frames] == pytest.approx(milliseconds)
    assert 1000 * frame_times(video) == pytest.approx(milliseconds)


def test_times_in_an_avi_run_forwards(tmp_path):
    video = write_video(tmp_path / "a.avi", [SCENE] * 8, rate=10, codec="libx264")
    assert [frame.seconds for frame in read_video(video)] == pytest.approx(np.arange(8) / 10)


def test_a_video_whose_tags_are_not_utf8(tmp_path):
    video = write_video(tmp_path / "a.avi", [numbered_frame(number) for number in (1, 2, 3)])
    assert b"Lavf" in video.read_bytes()  # the encoder's tag
    write(video, video.read_bytes().replace(b"Lavf", "Café".encode("latin-1")))
    assert [frame.number for frame in read_video(video)] == [1, 2, 3]


def test_frames_after_a_hole_in_a_video_are_not_given_wrong_numbers(tmp_path, prepare):
    video = write_video(tmp_path / "a.avi", [numbered_frame(number) for number in range(1, 61)])
    content = bytearray(video.read_bytes())
    content[len(content) // 2 : len(content) // 2 + 4000] = bytes(4000)
    dataset = prepare("media", write(video, bytes(content)), "--aligned", "--fps", 0)
    assert set(dataset.left_out.reason) == {"unreadable"}
    assert [shown(dataset.jpeg(row))[0] for row in dataset.frames.index] == list(
        dataset.frames.frame
    )


@pytest.mark.parametrize("degrees", [90, 180, -90])
def test_phone_rotation(degrees, tmp_path):
    # The display matrix says how far to turn the stored picture anticlockwise.
    video = write_video(tmp_path / "a.mp4", [np.rot90(SCENE, -degrees // 90)], rotation=degrees)
    [frame] = read_video(video)
    assert np.abs(frame.rgb().astype(int) - SCENE).mean() < 4


def test_wide_pixels_are_made_square(tmp_path):
    [frame] = read_video(write_video(tmp_path / "a.mp4", [SCENE[:, ::2]], pixel_aspect=2))
    assert np.abs(frame.rgb().astype(int) - SCENE).mean() < 4


@pytest.mark.parametrize(
    ("options", "expected"),
    [([], [1, 5, 9, 13, 17, 21]), (["--fps", 2], [1, 11, 21]), (["--fps", 0], range(1, 22))],
)
def test_videos_are_sampled_by_time(options, expected, tmp_path, prepare):
    video = write_video(tmp_path / "a.mkv", [numbered_frame(number) for number in range(1, 22)])
    dataset = prepare("media", video, "--aligned", *options)
    assert list(dataset.frames.frame) == list(expected)
    assert [shown(dataset.jpeg(row))[0] for row in dataset.frames.index] == list(expected)


def test_a_folder_of_mixed_files(tmp_path, prepare, face_models, capsys):
    folder = tmp_path / "in"
    write(folder / "day 1/A.JPG", SCENE)
    write(folder / os.fsdecode(b"caf\xe9.jpg"), SCENE)
    write(folder / "wall.png", SCENE * 0)
    write(folder / "cut.jpg", encode(SCENE)[:3000])
    write(folder / "empty.mp4", b"")
    write(folder / "notes.txt", "not a picture")
    write(folder / "._A.JPG", b"\0\5\26\7")
    write_video(folder / "clip.avi", [SCENE] * 6)
    dataset = prepare("media", folder)
    assert list(dataset.frames.subject) == ["caf\\udce9.jpg", "clip.avi", "clip.avi", "day 1/A.JPG"]
    assert (dataset.aus, dataset.labels.shape, set(dataset.frames.split)) == ((), (4, 0), {"train"})
    assert dict(zip(dataset.left_out.subject, dataset.left_out.reason, strict=True)) == {
        "cut.jpg": "unreadable",
        "empty.mp4": "unreadable",
        "wall.png": "no face",
    }
    output = capsys.readouterr().out
    assert "7 found, 4 kept, 3 left out" in output and "ignored: notes.txt" in output


def test_prepared_datasets_inside_the_folder_are_not_taken_for_photos(tmp_path, prepare):
    write(tmp_path / "a.jpg", SCENE)
    prepare("media", tmp_path, "--aligned", name="first")
    assert list(prepare("media", tmp_path, "--aligned").frames.subject) == ["a.jpg"]
