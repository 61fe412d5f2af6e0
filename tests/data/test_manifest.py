"""A manifest reads the same however it was saved, and a doubtful one names its line."""

import csv
import io
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from data_pipelines.errors import UserError
from data_pipelines.importers import tables
from data_pipelines.importers.manifest import list_frames, split_subjects
from tests.data.numbered_frames import numbered_frame, shown, write, write_video

CLEAN = """path,subject,split,AU1,AU12
Zoë/a.jpg,007,train,1,0
Zoë/b.jpg,007,train,0,
顔/c.jpg,7,test,0,1
"""
SAVED = {
    "clean": CLEAN,
    "bom": "\ufeff" + CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "spaces": CLEAN.replace(",", " , "),
    "au spellings": CLEAN.replace("AU1,AU12", "au01,AU 12").replace("path", "Path"),
    "floats": CLEAN.replace(",1", ",1.0").replace(",0\n", ",0.0\n"),
    "decimal commas": CLEAN.replace(",", ";").replace(";1", ";1,0"),
    "booleans": CLEAN.replace(",1", ",TRUE").replace("n,0", "n,FALSE"),
    "empty rows": CLEAN.replace("\n", "\n,,,,\n\n"),
    "empty columns": CLEAN.replace("\n", ",,\n"),
    "title": "Coding, by path; second pass,,,,\n\n" + CLEAN,
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "backslashes": CLEAN.replace("/", "\\"),
    "split spellings": CLEAN.replace("train", "Training").replace("test", "TEST"),
    "r": '"","path","subject","split","AU.12","AU.1"\n"1","Zoë/a.jpg","007","train",0,1\n'
    '"2","Zoë/b.jpg","007","train",NA,0\n"3","顔/c.jpg","7","test",1,0\n',
}


@pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)
def test_saved_forms_read_alike(text, tmp_path):
    listing = list_frames(write(tmp_path / "labels.csv", text))
    assert listing.aus == (1, 12)
    assert listing.labels.tolist() == [[1, 0], [0, -1], [0, 1]]
    assert [(*frame[:4], Path(frame.picture.path)) for frame in listing.frames] == [
        ("007", "Zoë/a.jpg", 1, "train", tmp_path / "Zoë/a.jpg"),
        ("007", "Zoë/b.jpg", 1, "train", tmp_path / "Zoë/b.jpg"),
        ("7", "顔/c.jpg", 1, "test", tmp_path / "顔/c.jpg"),
    ]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("test,0,1", "test,0,3", "line 4, AU12: '3' looks like an intensity.*--min-intensity"),
        ("test,0,1", "test,0.5,1", "line 4, AU01: '0.5' looks like an intensity"),
        ("test,0,1", "test,-1,1", "line 4, AU01: '-1' is no label"),
        ("test,0,1", "test,maybe,1", "line 4, AU01: 'maybe' is no label"),
        ("test,0,1", "test,1", "line 4: 4 cells under a header of 5"),
        ("test,0,1", "test,0,1,1", "line 4: 6 cells under a header of 5"),
        ("b.jpg", "../Zoë/a.jpg", "line 3: the same picture as line 2"),
        (",7,", ",007,", "line 4: subject 007 is in test here and in train on line 2"),
        (",7,", ",,", "line 4: no subject"),
        (",test", ",holdout", "line 4: split is 'holdout'"),
        ("c.jpg", "c.mp4", "line 4: 顔/c.mp4 is a video; give its frame"),
        ("AU12", "au01", "line 1: two columns hold AU01"),
        ("AU1,AU12", "brow,smile", "line 1: none of brow, smile names an AU"),
        ("subject", "person", "no header row found"),
        ("b.jpg", "b\0.jpg", "holds a NUL"),
        (CLEAN, "", "no header row found"),
        (CLEAN, "path,subject,AU1\n", "no rows"),
        (CLEAN, "path,subject,frame\nv.mp4,a,0\n", "line 2: frame 0, but frames count from 1"),
        (CLEAN, "path;subject;frame\nv.mp4;a;1.000\n", "line 2: frame '1.000' is not a whole"),
    ],
)
def test_mistakes_name_their_line(old, new, message, tmp_path):
    with pytest.raises(UserError, match=f"labels.csv.*{message}"):
        list_frames(write(tmp_path / "labels.csv", CLEAN.replace(old, new)))


def test_files_that_are_no_utf8_text_are_refused(tmp_path, monkeypatch):
    with pytest.raises(UserError, match="CSV UTF-8"):
        list_frames(write(tmp_path / "labels.csv", CLEAN.encode("cp1252", "ignore")))
    with pytest.raises(UserError, match="can't be read as a workbook"):
        list_frames(write(tmp_path / "labels.xlsx", b"PK"))
    monkeypatch.setattr(tables, "MAX_TABLE_BYTES", 10)
    with pytest.raises(UserError, match="larger than"):
        list_frames(write(tmp_path / "labels.csv", CLEAN))


def test_intensities_follow_the_stated_threshold(tmp_path):
    rows = "".join(f"{k}.jpg,a,{cell}\n" for k, cell in enumerate([0, 1, 1.9, 2, 5, "NA"]))
    manifest = write(tmp_path / "labels.csv", "path,subject,AU4\n" + rows)
    assert list_frames(manifest, 2).labels.ravel().tolist() == [0, 0, 0, 1, 1, -1]
    with pytest.raises(UserError, match="'9' is no label"):  # a common code for unknown
        list_frames(write(manifest, "path,subject,AU4\na.jpg,a,9\n"), 2)


def test_a_threshold_that_would_erase_every_label_is_refused(tmp_path):
    with pytest.raises(UserError, match="leave out --min-intensity"):
        list_frames(write(tmp_path / "labels.csv", CLEAN), 2)


def test_subjects_are_split_whatever_the_order_of_rows(tmp_path):
    rows = [f"{subject}/{k}.jpg,s{subject},1\n" for subject in range(20) for k in range(2)]
    splits = [
        {frame.subject: frame.split for frame in list_frames(manifest).frames}
        for manifest in (
            write(tmp_path / "a.csv", "".join(["path,subject,AU1\n", *rows])),
            write(tmp_path / "b.csv", "".join(["path,subject,AU1\n", *reversed(rows)])),
        )
    ]
    assert splits[0] == splits[1]
    assert sorted(splits[0].values()) == ["test"] * 3 + ["train"] * 14 + ["val"] * 3


def test_the_split_is_the_same_in_every_process():
    # SHA-256 of "c", "b" and "a" starts with 2e, 3e and ca.
    assert split_subjects("abc") == {"c": "train", "b": "test", "a": "val"}
    assert split_subjects("a") == {"a": "train"}


def test_video_frames_in_any_order(tmp_path, prepare):
    write_video(tmp_path / "v.mp4", [numbered_frame(frame) for frame in range(1, 11)])
    write(tmp_path / "p.png", numbered_frame(77))
    write(tmp_path / "broken.mp4", b"not a video")
    rows = [
        "v.mp4,9e+00",
        "p.png,77",
        "v.mp4,1",
        "v.mp4,11",
        "v.mp4,4.0",
        "gone.mp4,1",
        "broken.mp4,1",
    ]
    text = "path,frame,subject,AU1\n" + "".join(f"{row},a,{k % 2}\n" for k, row in enumerate(rows))
    dataset = prepare("manifest", write(tmp_path / "labels.csv", text), "--aligned")
    assert [shown(dataset.jpeg(row))[0] for row in range(4)] == [9, 77, 1, 4]
    assert list(dataset.frames.frame) == [9, 77, 1, 4]
    assert dataset.labels.ravel().tolist() == [0, 1, 0, 0]
    assert list(dataset.left_out.reason) == ["image missing", "image missing", "unreadable"]


def test_one_video_with_subjects_in_two_splits(tmp_path, prepare):
    write_video(tmp_path / "v.mp4", [numbered_frame(frame) for frame in range(1, 5)])
    text = "path,frame,subject,split\nv.mp4,1,a,train\nv.mp4,2,a,train\nv.mp4,4,b,test\n"
    dataset = prepare("manifest", write(tmp_path / "labels.csv", text), "--aligned")
    assert [shown(dataset.jpeg(row))[0] for row in range(3)] == [1, 2, 4]


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(
    subjects=st.lists(st.text("aé0 ,;\t'\"=", min_size=1).map(str.strip).filter(bool), min_size=1),
    delimiter=st.sampled_from(",;\t"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_any_subject_survives_any_dialect(subjects, delimiter, quoting, tmp_path_factory):
    text = io.StringIO()
    rows = [("path", "subject"), *((f"{k}.jpg", name) for k, name in enumerate(subjects))]
    csv.writer(text, delimiter=delimiter, quoting=quoting).writerows(rows)
    manifest = write(tmp_path_factory.getbasetemp() / "dialect.csv", text.getvalue())
    assert [frame.subject for frame in list_frames(manifest).frames] == subjects
