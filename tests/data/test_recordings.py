"""Ordinary recordings of every make give the right frames, pixels and times."""

import itertools
import os
import unicodedata
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
from av.stream import Disposition
from PIL import Image

from data_pipelines.importers import media
from data_pipelines.media.errors import Unreadable
from data_pipelines.media.photos import has_pages, read_photo
from data_pipelines.media.videos import frame_times, read_video
from tests.data.numbered_frames import encode, face, in_a_scene, numbered_frame, shown, write
from tests.data.recordings import (
    grey,
    in_hdr,
    lose_packet,
    number_on,
    record,
    record_fields,
    textured,
)

SCENE = in_a_scene(numbered_frame(5))


def error(image, expected):
    assert image.shape == expected.shape
    return np.abs(image.astype(int) - expected).mean()


def assert_frames(video, numbers):
    """These are shown at 25 a second, whether the video is decoded or only listed."""
    frames, times = list(read_video(video)), np.arange(len(numbers)) / 25
    assert [number_on(frame.rgb()) for frame in frames] == list(numbers)
    assert [frame.number for frame in frames] == list(range(1, len(numbers) + 1))
    assert [frame.seconds for frame in frames] == pytest.approx(times)
    assert frame_times(video) == pytest.approx(times)
    assert not any(frame.damaged for frame in frames)


@pytest.mark.parametrize(
    ("degrees", "hflip"), list(itertools.product([0, 90, 180, 270], [False, True]))
)
def test_all_eight_display_matrices(degrees, hflip, tmp_path):
    with av.open(str(tmp_path / "a.mp4"), "w") as container:
        stream = container.add_stream("png", width=256, height=224, pix_fmt="rgb24")
        stream.set_display_rotation(degrees, hflip=hflip)
        container.mux([*stream.encode(av.VideoFrame.from_ndarray(SCENE)), *stream.encode()])
    [frame] = read_video(tmp_path / "a.mp4")
    turned = np.rot90(SCENE, degrees // 90)  # FFmpeg turns anticlockwise, and then mirrors
    assert np.array_equal(frame.rgb(), turned[:, ::-1] if hflip else turned)


def test_two_fields_are_one_frame(tmp_path, prepare):
    video = record_fields(tmp_path / "cam.MTS", 25)
    assert_frames(video, range(1, 26))
    dataset = prepare("media", video, "--aligned")
    assert list(dataset.frames.frame) == [1, 6, 11, 16, 21] and dataset.left_out.empty


@pytest.mark.parametrize(
    ("codec", "kind"), [("libx264", "mpegts"), ("mpeg2video", "mpegts"), ("mpeg2video", "vob")]
)
@pytest.mark.parametrize("second_clock", [0, 90_000])
def test_joined_recordings_share_a_clock(codec, kind, second_clock, tmp_path):
    parts = [
        record(tmp_path / "part", map(textured, numbers), codec, kind, first).read_bytes()
        for numbers, first in [(range(1, 13), 0), (range(13, 25), second_clock)]
    ]
    assert_frames(write(tmp_path / "joined.MTS", b"".join(parts)), range(1, 25))


def test_a_stream_that_was_cut_between_key_frames(tmp_path):
    video = record(tmp_path / "a.ts", map(textured, range(1, 31)))
    with av.open(str(video)) as container:
        cut = [packet.pos for packet in container.demux()][4]
    assert_frames(write(video, video.read_bytes()[cut:]), range(11, 31))


def test_the_default_stream_is_read_and_never_cover_art(tmp_path):
    def with_streams(name, *streams):
        with av.open(str(tmp_path / name), "w") as container:
            added = [
                container.add_stream("png", width=side, height=side, pix_fmt="rgb24")
                for side, _ in streams
            ]
            for stream, (_, disposition) in zip(added, streams, strict=True):
                stream.disposition = disposition
            for number, stream in enumerate(added, 1):
                for _ in range(1 if stream.disposition & Disposition.attached_pic else 3):
                    frame = av.VideoFrame.from_ndarray(grey(number, stream.codec_context.width))
                    container.mux(stream.encode(frame))
                container.mux(stream.encode())
        return tmp_path / name

    two = with_streams("two.mov", (64, Disposition(0)), (32, Disposition.default))
    assert [number_on(frame.rgb()) for frame in read_video(two)] == [2, 2, 2]
    covered = with_streams("a.mp4", (32, Disposition(0)), (64, Disposition.attached_pic))
    content = covered.read_bytes()
    track, tags = (content.index(box, content.rindex(b"moov")) - 4 for box in (b"trak", b"udta"))
    write(covered, content[:track] + content[tags:] + content[track:tags])  # the cover comes first
    assert [number_on(frame.rgb()) for frame in read_video(covered)] == [1, 1, 1]


@pytest.mark.parametrize("transfer", ["HLG", pytest.param("PQ", marks=pytest.mark.slow)])
def test_hdr_gives_the_picture_that_it_was_made_from(transfer, tmp_path):
    frame = in_hdr(face(), transfer)
    tags = ("color_trc", "color_primaries", "colorspace", "color_range")
    settings = {tag: getattr(frame, tag) for tag in tags} | {"pix_fmt": "yuv420p10le"}
    [read] = read_video(record(tmp_path / "a.mov", [frame], **settings))
    assert error(read.rgb(), face()) < 3 < 20 < error(frame.to_ndarray(format="rgb24"), face())


@pytest.mark.parametrize(("order", "first_row"), [("tt", 0), ("bb", 1)])
def test_interlaced_motion_has_no_comb(order, first_row, tmp_path):
    moments = [np.roll(face()[..., [1, 1, 1]], 6 * time, axis=1) for time in range(8)]
    graph = av.filter.Graph()
    graph.link_nodes(
        graph.add("buffer", "video_size=256x256:pix_fmt=rgb24:time_base=1/25"),
        graph.add("setfield", f"{order[0]}ff"),
        graph.add("buffersink"),
    ).configure()
    woven = []
    for first, second in zip(moments[::2], moments[1::2], strict=True):
        both = second.copy()
        both[first_row::2] = first[first_row::2]
        graph.vpush(av.VideoFrame.from_ndarray(both))
        woven.append(graph.vpull())
    woven = [frame.reformat(format="yuv420p", dst_color_range=1) for frame in woven]
    options = {"flags": "+ildct+ilme", "field_order": order}
    video = record(tmp_path / "a.ts", woven, "mpeg2video", options=options)
    errors = [
        error(frame.rgb(), moment)
        for frame, moment in zip(read_video(video), moments[::2], strict=True)
    ]
    assert max(errors) < 2 < 4 < error(woven[1].to_ndarray(format="rgb24"), moments[2])


@pytest.mark.parametrize(
    ("name", "codec", "kind"),
    [
        ("MOV001.MOD", "mpeg2video", "vob"),
        ("VTS_01_1.VOB", "mpeg2video", "vob"),
        ("a.asf", "wmv2", None),
        ("pi.h264", "libx264", None),
        ("tape.dv", "dvvideo", None),
    ],
)
def test_older_and_bare_formats(name, codec, kind, tmp_path):
    images = [cv2.resize(grey(n), (720, 576) if codec == "dvvideo" else (32, 32)) for n in range(6)]
    assert_frames(record(tmp_path / name, images, codec, kind), range(6))
    assert [frame.frame for frame in media.list_frames(tmp_path, 5).frames] == [1, 6]


@pytest.mark.parametrize("codec", ["libx264", "libx265", "mpeg2video"])
@pytest.mark.parametrize("stored_frame", [10, 11, 13])
@pytest.mark.parametrize("skip", [0, 2])
def test_a_lost_packet_costs_only_the_frames_built_on_it(codec, stored_frame, skip, tmp_path):
    video = record(tmp_path / "a.ts", map(textured, range(1, 41)), codec)
    whole = {frame.number: frame.rgb() for frame in read_video(video)}
    frames = list(read_video(lose_packet(video, stored_frame, skip)))
    trusted = [frame for frame in frames if not frame.damaged]
    assert len(trusted) < len(frames)
    assert {1, 2, 3, *range(31, 41)} <= {frame.number for frame in trusted}
    for frame in trusted:
        assert np.array_equal(frame.rgb(), whole[frame.number]), frame.number
        assert frame.seconds == pytest.approx((frame.number - 1) / 25)


def test_labels_are_refused_past_a_lost_packet(tmp_path, prepare):
    lose_packet(record(tmp_path / "a.ts", map(textured, range(1, 41))), 15, 0)
    table = write(tmp_path / "a.csv", "path,subject,frame,AU1\na.ts,ann,2,1\na.ts,ann,38,1\n")
    dataset = prepare("manifest", table, "--aligned")
    assert list(dataset.frames.frame) == [2] and list(dataset.left_out.reason) == ["unreadable"]


@pytest.mark.parametrize("suffix", ["tif", "png", "pgm"])
@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
def test_a_sensors_bits_in_a_16_bit_file(bits, suffix, tmp_path):
    deep = SCENE.astype(np.uint16) << bits - 8
    colour = tmp_path / f"colour.{suffix.replace('pgm', 'ppm')}"
    cv2.imwrite(str(tmp_path / f"grey.{suffix}"), deep[..., 1])
    cv2.imwrite(str(colour), deep[..., ::-1])
    assert np.array_equal(read_photo(tmp_path / f"grey.{suffix}"), SCENE[..., [1, 1, 1]])
    assert error(read_photo(colour), SCENE) < 1
    assert error(read_photo(colour, colour.read_bytes()), SCENE) < 1


@pytest.mark.parametrize("scale", [1 / 255, 1, 16, 256])
def test_a_float_tiff(scale, tmp_path):
    values = SCENE[..., 1].astype(np.float32) * scale
    values[0, 0] = np.nan
    Image.fromarray(values).save(tmp_path / "a.tif")
    assert np.array_equal(read_photo(tmp_path / "a.tif")[1:], SCENE[1:, :, [1, 1, 1]])


def test_a_dark_8_bit_photo_stays_dark(tmp_path):
    assert np.array_equal(read_photo(write(tmp_path / "a.png", SCENE // 8)), SCENE // 8)


def save_pages(path, images, **options):
    first, *others = map(Image.fromarray, images)
    first.save(path, save_all=True, append_images=others, **options)
    return path


@pytest.mark.parametrize(("suffix", "step"), [("tif", 1), ("png", 0.2), ("webp", 0.2)])
def test_every_page_is_a_frame(suffix, step, tmp_path, prepare, refusal):
    images = map(numbered_frame, (1, 2, 3))
    stack = save_pages(tmp_path / f"a.{suffix}", images, duration=200, lossless=True)
    assert frame_times(stack) == pytest.approx([0, step, 2 * step])
    dataset = prepare("media", stack, "--aligned", name="all")
    assert [shown(dataset.jpeg(row))[0] for row in dataset.frames.index] == [1, 2, 3]
    rows = "".join(f"{stack.name},ann,{frame},1\n" for frame in (2, 4))
    table = write(tmp_path / "a.csv", f"path,subject,frame,AU1\n{rows}")
    dataset = prepare("manifest", table, "--aligned")
    assert shown(dataset.jpeg(0))[0] == 2 and list(dataset.left_out.frame) == [4]
    write(table, f"path,subject,AU1\n{stack.name},ann,1\n")
    assert f"line 2: {stack.name} has several pages" in refusal("manifest", table, name="other")


@pytest.mark.parametrize("channels", [1, slice(None)])
def test_a_dark_page_of_a_12_bit_stack_stays_dark(channels, tmp_path):
    pages = [(SCENE // 8)[..., channels], SCENE[..., channels]]
    cv2.imwritemulti(str(tmp_path / "a.tif"), [page.astype(np.uint16) << 4 for page in pages])
    greens = [frame.rgb()[..., 1] for frame in read_video(tmp_path / "a.tif")]
    assert np.array_equal(greens, [SCENE[..., 1] // 8, SCENE[..., 1]])


def test_previews_are_no_pages(tmp_path):
    photo, preview = Image.fromarray(SCENE), Image.fromarray(SCENE[::4, ::4])
    preview.encoderinfo = {"tiffinfo": {254: 1}}
    photo.save(tmp_path / "a.tif", save_all=True, append_images=[preview])
    photo.save(tmp_path / "a.jpg", "MPO", save_all=True, append_images=[photo.reduce(4)])
    assert not has_pages(tmp_path / "a.tif") and not has_pages(tmp_path / "a.jpg")
    poster_first = save_pages(tmp_path / "a.png", map(grey, (9, 1, 2)), default_image=True)
    assert [number_on(frame.rgb()) for frame in read_video(poster_first)] == [1, 2]


def test_an_iphone_photo(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(SCENE)).save(tmp_path / "a.HEIC", exif=exif.tobytes(), quality=90)
    assert error(read_photo(tmp_path / "a.HEIC"), SCENE) < 4
    with pytest.raises(Unreadable):
        read_photo(Path("cut.heic"), (tmp_path / "a.HEIC").read_bytes()[:-500])


@pytest.mark.parametrize(("on_disk", "listed"), [("NFC", "NFD"), ("NFD", "NFC")])
def test_a_path_in_another_unicode_form(on_disk, listed, tmp_path, prepare):
    write(tmp_path / unicodedata.normalize(on_disk, "Zoë") / "é.jpg", encode(SCENE))
    path = unicodedata.normalize(listed, "Zoë/é.jpg")
    table = write(tmp_path / "a.csv", f"path,subject,AU1\n{path},NA,1\n")
    assert list(prepare("manifest", table, "--aligned").frames.subject) == ["NA"]


def test_a_locked_subfolder_is_named_and_the_rest_is_read(tmp_path, prepare, monkeypatch, capsys):
    for folder in ("locked", "open"):
        write(tmp_path / "in" / folder / "a.jpg", SCENE)

    def scandir(path, real=os.scandir):  # root would ignore a chmod
        if str(path).endswith("locked"):
            raise PermissionError(13, "Permission denied", path)
        return real(path)

    monkeypatch.setattr(os, "scandir", scandir)
    assert list(prepare("media", tmp_path / "in", "--aligned").frames.subject) == ["open/a.jpg"]
    assert f"could not be opened: {tmp_path}/in/locked" in capsys.readouterr().out


@pytest.mark.parametrize("bits", [10, 12, 16])
@pytest.mark.parametrize(("given", "stored"), [("gray16le", "gray16le"), ("rgb48le", "gbrp16le")])
def test_a_sensors_bits_in_a_16_bit_video_fill_the_range(tmp_path, bits, given, stored):
    levels, shape = [3, 100, 250], (32, 32) if given == "gray16le" else (32, 32, 3)
    pictures = (np.full(shape, level << (bits - 8), np.uint16) for level in levels)
    frames = [av.VideoFrame.from_ndarray(picture, format=given) for picture in pictures]
    path = record(tmp_path / "deep.mkv", frames, "ffv1", pix_fmt=stored)
    assert [frame.rgb().mean() for frame in read_video(path)] == levels
