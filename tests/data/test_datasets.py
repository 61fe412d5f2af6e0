"""Each label lands on the right frame and AU, in every layout."""

import shutil

import pytest

from data_pipelines.aus import UNKNOWN
from data_pipelines.importers import bp4d, bp4d_plus, disfa, gft, published
from tests.data import miniatures
from tests.data.numbered_frames import shown, tag, write, write_video


@pytest.fixture
def raw(tmp_path):
    return tmp_path / "raw données"


def keys(table):
    return list(zip(table.subject, table.sequence, table.frame, strict=True))


def assert_holds(dataset, miniature):
    stored = keys(dataset.frames)
    assert dataset.aus == miniature.aus
    assert sorted(stored) == sorted(miniature.labels)
    assert dict(zip(stored, dataset.labels.tolist(), strict=True)) == miniature.labels
    for row, (subject, sequence, frame) in enumerate(stored):
        assert shown(dataset.jpeg(row)) == (frame, tag(f"{subject}/{sequence}"))
    assert list(dataset.frames.split) == [miniature.splits[subject] for subject, _, _ in stored]
    left_out = dict(zip(keys(dataset.left_out), dataset.left_out.reason, strict=True))
    assert left_out == miniature.left_out


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


@pytest.mark.parametrize(
    ("kind", "options", "printed"),
    [
        ("bp4d", {"layout": "full"}, "Label f is image f-1:"),
        ("bp4d", {"layout": "fera"}, "Label f is image f:"),
        ("bp4d", {"layout": "from_1"}, "Label f is image f:"),
        ("bp4d_plus", {"zipped": True}, "2 image missing"),
        ("bp4d_plus", {"zipped": False}, "2 image missing"),
        ("disfa", {}, "left camera; an AU is present from intensity 2"),
        ("gft", {}, "Label 1 is a video's first frame"),
        ("gft", {"first_frame": 0}, "Label 0 is a video's first frame"),
        ("gft", {"frame_column": False}, "in test"),
    ],
)
def test_layout(kind, options, printed, raw, prepare, face_models, capsys):
    miniature = getattr(miniatures, kind)(raw, **options)
    assert_holds(prepare(kind, raw), miniature)
    output = capsys.readouterr().out
    assert printed in output
    assert "far from the published" in output  # the miniature's labels are coin tosses


@pytest.mark.parametrize(
    ("dataset", "sizes"),
    [
        ("BP4D", [14, 14, 13]),
        ("BP4D+", [46, 47, 47]),
        ("DISFA", [9, 9, 9]),
        ("GFT", [18, 60, 18]),
    ],
)
def test_published_parts_hold_every_subject_once(dataset, sizes):
    splits = list(published.splits(dataset).values())
    assert [splits.count(split) for split in sorted(set(splits))] == sizes


def test_bp4d_folders_that_disagree_need_an_offset(raw, prepare, refusal, face_models):
    miniature = miniatures.bp4d(raw)
    folder = raw / "Sequences(2D+3D)/F001/T2"
    (folder / "0.jpg").rename(folder / "1.jpg")
    message = refusal("bp4d", raw)
    assert str(folder) in message and "--frame-offset" in message
    assert_holds(prepare("bp4d", raw, "--frame-offset", -1), miniature)


def test_bp4d_without_a_sign_of_its_numbering_needs_an_offset(raw, refusal):
    miniatures.bp4d(raw)
    shutil.rmtree(raw / "Sequences(2D+3D)/F004")
    for stem in ("0", "000", "0000"):
        for image in list(raw.rglob(f"{stem}.jpg")):
            image.unlink()
    assert "can't tell whether images count from 0" in refusal("bp4d", raw)


def test_bp4d_sequence_without_images_is_counted(raw, prepare, face_models):
    miniatures.bp4d(raw, frames=3)
    shutil.rmtree(raw / "Sequences(2D+3D)/M002")
    left_out = prepare("bp4d", raw).left_out
    assert list(left_out[left_out.reason == "image missing"].frame) == [97, 98, 99]


def test_bp4d_frames_may_be_linked_from_another_disk(raw, tmp_path):
    miniatures.bp4d(raw)
    expected = bp4d.list_frames(raw).frames
    (raw / "Sequences(2D+3D)").rename(tmp_path / "disk")
    (raw / "Sequences(2D+3D)").symlink_to(tmp_path / "disk")
    (tmp_path / "disk/loop").symlink_to(raw)
    assert bp4d.list_frames(raw).frames == expected


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("\n2442,", "\n2441,", "line 4: frame 2441 is on line 3 too"),
        ("\n2442,", "\n2442,0,", "line 4: 30 cells under a header of 29"),
        (",9,", ",3,", "line 1: two columns hold AU03"),
        (",0\n", ",4\n", "line 2: '4' is not 0, 1 or 9"),
    ],
)
def test_bp4d_damaged_labels_are_refused(old, new, message, raw, refusal):
    miniatures.bp4d(raw)
    edit(raw / "AUCoding/AU_OCC/F001_T1.csv", old, new)
    refused = refusal("bp4d", raw)
    assert "F001_T1.csv" in refused and message in refused


def test_bp4d_label_copies_must_agree(raw, refusal):
    miniatures.bp4d(raw)
    expected = bp4d.list_frames(raw).frames
    copy = raw / "AUCoding/F001_T1.csv"
    shutil.copy(raw / "AUCoding/AU_OCC/F001_T1.csv", copy)
    assert bp4d.list_frames(raw).frames == expected
    edit(copy, "2440", "2439")
    assert "differs from its namesake" in refusal("bp4d", raw)


def test_bp4d_and_bp4d_plus_are_not_taken_for_each_other(raw, refusal):
    miniatures.bp4d(raw / "a")
    miniatures.bp4d_plus(raw / "b")
    assert "`audd prepare bp4d`" in refusal("bp4d_plus", raw / "a")
    assert "`audd prepare bp4d_plus`" in refusal("bp4d", raw / "b")


def test_bp4d_plus_prefers_a_zip_to_its_half_unpacked_copy(raw):
    miniatures.bp4d_plus(raw)
    write(raw / "2D+3D/F003/T1/0000.jpg", miniatures.picture("F003", "T1", 1))
    pictures = [frame.picture for frame in bp4d_plus.list_frames(raw).frames]
    assert all(picture.path.endswith(".zip") for picture in pictures)


def test_bp4d_plus_damaged_zips(raw, prepare, refusal, face_models):
    miniatures.bp4d_plus(raw, frames=4)
    archive = raw / "2D+3D/F003.zip"
    content = bytearray(archive.read_bytes())
    content[content.index(b"F003/T1/0002.jpg") + 500] ^= 0xFF
    archive.write_bytes(content)
    left_out = prepare("bp4d_plus", raw).left_out
    assert keys(left_out[left_out.reason == "unreadable"]) == [("F003", "T1", 3)]
    archive.write_bytes(content[:-200])
    assert "F003.zip: not a whole zip" in refusal("bp4d_plus", raw)


def test_disfa_right_camera_and_threshold(raw, prepare, face_models):
    miniatures.disfa(raw, frames=3)
    dataset = prepare("disfa", raw, "--camera", "right", "--min-intensity", 4)
    assert len(dataset.frames) == 10
    for row, (subject, _, frame) in enumerate(keys(dataset.frames)):
        assert shown(dataset.jpeg(row)) == (frame, tag(f"{subject}/right"))
        expected = [miniatures.intensity(subject, frame, au) >= 4 for au in dataset.aus]
        assert dataset.labels[row].tolist() == expected


def test_disfa_video_at_another_rate_is_refused(raw, refusal):
    miniatures.disfa(raw)
    video = raw / "Videos_LeftCamera/LeftVideoSN001_comp.avi"
    write_video(video, [miniatures.picture("SN001", "SN001", 1)] * 12, rate=30)
    assert f"{video}: has 12 frames for 8 labelled" in refusal("disfa", raw)


def test_disfa_incomplete_labels(raw, refusal):
    miniatures.disfa(raw)
    labels = raw / "ActionUnit_Labels/SN001/SN001_au2.txt"
    labels.write_text("2,5\r\n1,1\r\n")
    assert disfa.list_frames(raw).labels[:3, 1].tolist() == [0, 1, UNKNOWN]
    labels.unlink()
    assert "lacks SN001_au2.txt" in refusal("disfa", raw)


def test_gft_labels_outside_the_video_need_an_offset(raw, prepare, refusal, face_models):
    miniature = miniatures.gft(raw, frames=4, first_frame=9001)
    assert "--frame-offset" in refusal("gft", raw)
    assert_holds(prepare("gft", raw, "--frame-offset", -9001), miniature)


@pytest.mark.parametrize("first_cell", ["0", "1", "", "Frame Number", "idx"])
def test_gft_frame_column_under_any_heading(first_cell, raw):
    miniature = miniatures.gft(raw, frames=4)
    edit(raw / "Occurrence/028C_occ.csv", "frame", first_cell)
    listing = gft.list_frames(raw)
    labels = zip(listing.frames, listing.labels.tolist(), strict=True)
    assert {frame[:3]: row for frame, row in labels} == miniature.labels


def test_gft_in_another_layout_points_to_the_manifest(raw, refusal):
    miniatures.gft(raw, frames=4)
    write(raw / "Occurrence/028C_occ.csv", "1,0,1,9,0,0\n2,0,1,0,0,0\n")
    assert "audd prepare manifest" in refusal("gft", raw)
    shutil.rmtree(raw / "Video")
    assert "audd prepare manifest" in refusal("gft", raw)


@pytest.mark.parametrize("kind", ["bp4d", "bp4d_plus", "disfa", "gft"])
def test_a_wrong_folder_is_named(kind, raw, refusal):
    assert f"{raw}: not a folder" in refusal(kind, raw)
    raw.mkdir()
    assert f"{raw}: no " in refusal(kind, raw)


@pytest.mark.parametrize("peer", ["me_graph", "jaa"])
@pytest.mark.parametrize("dataset", ["BP4D", "DISFA"])
def test_peers_lists_are_aligned_again_and_keep_their_folds(
    peer, dataset, raw, prepare, face_models
):
    miniature, arguments = miniatures.peer_lists(raw, peer, dataset)
    stored = prepare("lists", *arguments)
    assert stored.alignment == "mesh-1"
    assert_holds(stored, miniature)


def test_lists_may_repeat_frames_and_name_aus_in_any_order(raw, prepare):
    miniature, arguments = miniatures.peer_lists(raw, "me_graph", "DISFA")
    backwards = ",".join(map(str, reversed(miniature.aus)))
    miniature.labels = {key: labels[::-1] for key, labels in miniature.labels.items()}
    again = [shutil.copy(file, raw / f"again_{file.name}") for file in arguments[2:4]]
    assert_holds(prepare("lists", *again, *arguments[:-1], backwards, "--aligned"), miniature)


def test_mistaken_lists_are_refused(raw, refusal):
    _, arguments = miniatures.peer_lists(raw, "me_graph", "BP4D")
    paths, labels, test_paths, test_labels, *options = arguments
    assert "has no partner" in refusal("lists", paths, *options)
    assert "line 1: '" in refusal("lists", labels, paths, *options)
    assert "line 1: 12 labels for 2 AUs" in refusal("lists", *arguments[:-1], "1,2")
    stub = write(raw / "stub.txt", "".join(labels.read_text().splitlines(True)[:5]))
    assert "5 lines for the 6 of" in refusal("lists", paths, stub, *options)
    copy = shutil.copy(test_paths, raw / "copy.txt")
    other = write(raw / "other.txt", test_labels.read_text().replace("1", "0"))
    assert "other labels" in refusal("lists", test_paths, test_labels, copy, other, *options)
    two_parts = shutil.copy(paths, raw / "BP4D_test_img_path_fold2.txt")
    assert "don't follow the published folds" in refusal("lists", two_parts, labels, *options)
