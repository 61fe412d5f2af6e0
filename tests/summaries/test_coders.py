"""Coders' files in each format, as labels for each tenth of a second."""

from pathlib import Path

import numpy as np
import openpyxl
import pytest

from data_pipelines.errors import UserError
from data_pipelines.importers import intervals, manifest
from data_pipelines.importers.coders.codings import Rules, read_codings
from data_pipelines.importers.coders.facs import Code, parse_codes
from data_pipelines.importers.coders.reading import Videos
from data_pipelines.importers.names import VideoNames
from tests.data.numbered_frames import face, write, write_video
from tests.summaries.made_up import eaf

EXPECTED = {"a.mp4": {4: "00001100??", 12: "01110000??"}}
AGGREGATED = "Observation id\tSource\tTime offset (s)\tSubject\tBehavior\tModifier #1\t"
AGGREGATED += "Behavior type\tStart (s)\tStop (s)\tMedia file name\n"
SAME = {
    "plain.csv": "video,start,end,code\na.mp4,0,0.8,coded\na,0.1,0.4,R12B\na.mov,.4,.6,4\n",
    "a.csv": "My codes\n\nOnset (s);Offset (s);AU;Intensity\n0;0:00,8;Coded;\n"
    "0,1;0:00:00,4;AU12;2\n0,4;0,6;au 4 brow lowerer;\n0;1;talks;\n",
    "a.mp4.txt": "begin end facs\n0 0.1 0\n0.1 0.4 12B\n0.4 0.6 4\n0.6 0.8 neutral\n",
    "tiers.eaf": eaf(
        "a.mp4",
        {"coded": [(0, 0.8, "")], "AU12_R": [(0.1, 0.4, "B")], "AU04": [(0.4, 0.6, "4")]}
        | {"trial": [(0, 0.5, "1A")], "takes": [(0, 1, "2")], "talk": [(0, 1, "3 times a day")]},
    ),
    "one_tier.eaf": eaf(
        "a.mp4",
        {"default": [(0, 0.3, "AU12"), (0.3, 0.5, "4"), (-0.1, 0.7, "coded")], "grade": ["RB", ""]},
        origin=100,
        PARENT_REF={"grade": "default"},
    ),
    "aggregated.tsv": AGGREGATED
    + "".join(
        f"o\tplayer #1:E:/x/a.mp4|player #2:b.mp4\t5\tNo focal subject\t{row}\tE:/x/a.mp4\n"
        for row in (
            "coded\t\tSTATE\t5\t5.8",
            "AU12\tB\tSTATE\t5.1\t5.4",
            "Face\tAU4\tSTATE\t5.4\t5.6",
        )
    ),
    "tabular.csv": "Observation id,o,,,,,\n,,,,,,\nTime offset (s),2.0,,,,,\n,,,,,,\n"
    "Time,Media file path,Total length,Subject,Behavior,Modifier 1,Status\n"
    + "".join(
        f"{time},a.mp4,1.000,,{row}\n"
        for time, row in [
            (2.0, "coded,,START"),
            (2.1, "AU12,B,START"),
            (2.4, "AU4,None,START"),
            (2.4, "AU12,B,STOP"),
            (2.5, "cough,,POINT"),
            (2.6, "AU4,None,STOP"),
            (2.8, "coded,,STOP"),
        ]
    ),
}


@pytest.fixture
def read(tmp_path, monkeypatch):
    """Returns each video's labels as text, for files about two videos of one second."""
    monkeypatch.chdir(tmp_path)
    names = VideoNames(["a.mp4", "b.mp4"])
    videos = Videos(lambda name, file: names.find(name, str(file)), lambda _: 1.0)

    def labels(files, **rules):
        paths = [write(Path(name), text) if text else Path(name) for name, text in files.items()]
        codings, _ = read_codings(paths, videos, Rules(**rules))
        aus = sorted(set().union(*(coding.aus for coding in codings)))
        return {
            f"{coding.video} {coding.who.face}".strip(): {
                au: "".join("01?"[label] for label in column)
                for au, column in zip(aus, coding.labels(np.arange(10) / 10, aus).T, strict=True)
            }
            for coding in codings
        }

    return labels


@pytest.mark.parametrize("name", SAME)
def test_every_format_gives_the_same_labels(read, name):
    assert read({name: SAME[name]}) == EXPECTED
    assert read({name: SAME[name]}, min_intensity=2) == EXPECTED
    assert read({name: SAME[name]}, min_intensity=3)["a.mp4"] == {4: "00001100??", 12: "00000000??"}


@pytest.mark.parametrize(
    ("text", "codes"),
    [
        ("R12B", [(12, "R", 2)]),
        ("AU L14a", [(14, "L", 1)]),
        ("1+2 + 5E", [(1, "", None), (2, "", None), (5, "", 5)]),
        ("AU6 AU12C", [(6, "", None), (12, "", 3)]),
        ("AU12, D", [(12, "", 4)]),
        ("T23, AD19", [(23, "T", None), (19, "", None)]),
        ("12 Lip corner puller (left)", [(12, "L", None)]),
        ("AU04?", [(4, "", -1)]),
        ("12.0", [(12, "", None)]),
        ("Neutral face.", [(0, "", None)]),
        ("Duchenne smile (AU6 + AU12B)", [(6, "", None), (12, "", 2)]),
        ("50%", []),
        ("audible laugh", []),
        ("2 people talk", []),
    ],
)
def test_the_notation(text, codes):
    assert parse_codes(text, "here") == [Code(*code) for code in codes]


@pytest.mark.parametrize("text", ["12Q", "AU", "AU1200", "1 2 4", "AU12 3", "1.2", "AU12F"])
def test_a_slip_in_a_code_is_never_absence(text):
    with pytest.raises(UserError, match=r"here: .* is no FACS code"):
        parse_codes(text, "here")


@pytest.mark.parametrize(
    ("coded", "expected"), [("all", "0110001000"), ("span", "?110001???"), ("marks", "?11???1???")]
)
def test_time_that_nobody_coded_is_unknown(read, coded, expected):
    files = {"a.csv": "start,end,code\n0.1,0.3,12\n0.6,0.7,12\n"}
    assert read(files, coded=coded) == {"a.mp4": {12: expected}}
    with pytest.raises(UserError, match=r"a.csv: does not say which part of a.mp4 was coded"):
        read(files)


def test_what_could_not_be_seen_or_was_not_looked_for_is_unknown(read):
    hidden = "start,end,code\n0,0.5,4+12\n0.2,0.4,72\n0.6,0.7,unscorable\n0.8,0.9,4?\n"
    assert read({"a.csv": hidden}, coded="all")["a.mp4"] == {4: "111110?0?0", 12: "11??10?000"}
    files = {
        "1.eaf": eaf("a.mp4", {"AU12": [(0, 0.5, "")], "AU4": []}),
        "2.eaf": eaf("b.mp4", {"AU12": [(0, 0.5, "x")]}),
    }
    assert [aus[4] for aus in read(files, coded="all").values()] == ["0" * 10, "?" * 10]
    files["2.eaf"] = eaf("b.mp4", {"AU12": []})  # a template that nobody has filled in
    assert list(read(files, coded="all")) == ["a.mp4"]
    point = AGGREGATED + "o\t\t0\t\tAU45\t\tPOINT\t0.5\t0.5\ta.mp4\n"
    point += "o\t\t0\t\tAU12\t\tSTATE\t0\t0.5\ta.mp4\n"
    assert read({"boris.tsv": point}, coded="all") == {"a.mp4": {12: "1111100000", 45: "?" * 10}}


def test_a_tier_means_what_it_is_named(read):
    tiers = {
        "Coded": [(0, 0.4, "1"), (0.4, 0.5, "unscorable, hand"), (0.5, 0.9, "done")],
        "unscorable": [(0.6, 0.7, ""), (0.7, 0.8, "12")],
        "AU1+2": [(0.1, 0.3, "B")],
    }
    assert read({"a.eaf": eaf("a.mp4", tiers)}) == {"a.mp4": {1: "0110?0??0?", 2: "0110?0??0?"}}


def test_boris_counts_time_on_across_its_videos(read):
    header = "Observation id,Media file,Total length,Behavior,Behavior type,Start (s),Stop (s)\n"
    first, second = "o,b.mp4,2,AU12,STATE,0.8,1.1\n", "o,a.mp4,2,AU12,STATE,1.5,1.6\n"
    labels = read({"old.csv": header + second + first}, coded="all")
    assert labels == {"b.mp4": {12: "0000000011"}, "a.mp4": {12: "1000010000"}}
    with pytest.raises(UserError, match=r"BORIS played 2 s, but a.mp4 last 1 s"):
        read({"old.csv": header + second}, coded="all")


def test_two_people_are_never_mixed(read):
    tiers = {"coded": [(0, 1, "")], "m AU12": [(0, 0.2, "")], "c AU12": [(0.1, 0.5, "")]}
    files = {"a.eaf": eaf("a.mp4", tiers, PARTICIPANT={"m AU12": "Mother", "c AU12": "Child"})}
    with pytest.raises(UserError, match=r"codes 'Mother', 'Child' in a.mp4; choose one"):
        read(files)
    assert read(files, only=["child"]) == {"a.mp4": {12: "0111100000"}}
    who = write(Path("who.csv"), "video,subject,face,coded as\na,m1,left,mother\na,c1,1,child\n")
    assert read(files, who=who) == {"a.mp4 left": {12: "1100000000"}, "a.mp4 1": {12: "0111100000"}}
    with pytest.raises(UserError, match=r"who.csv, line 2: .* in a coded_as column"):
        read(files, who=write(who, "video,subject\na,m1\n"))
    unnamed = {"a.eaf": eaf("a.mp4", tiers)}
    with pytest.raises(UserError, match=r"tier 'c AU12' at 0.1 s: AU12 is also marked then"):
        read(unnamed)
    assert read(unnamed, only=["m *"]) == {"a.mp4": {12: "1100000000"}}


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "start,end,code\n100,400,12", "line 2: starts at 100 s, but a.mp4 ends at 1 s"),
        ("a.csv", "start,end,code\n0,1,", "line 2: names no code"),
        ("a.csv", "start,end,code\n0,1,smile", "no codes like AU12 .* passed over: 'smile'"),
        ("a.csv", "start,end,au,intensity\n0,1,12,F", "line 2: 'F.*' is no intensity"),
        ("a.csv", "Time,Behavior,Status\n0.1,AU12,START", "line 2: this START of 'AU12' has no"),
        ("z.csv", "start,end,code\n0,1,12", "not among the videos: z"),
        ("a.eaf", "<html>", "is no ELAN file"),
        ("a.csv", "video,start,end,au\np1/a.mp4,0,1,4\np2/a.mp4,0,1,12", "would both be a.mp4"),
    ],
)
def test_mistakes_name_their_place(read, name, text, message):
    with pytest.raises(UserError, match=f"{name}.*{message}"):
        read({name: text}, coded="all")


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_a_workbook_reads_as_its_csv_does(read):
    rows = [["Path", "Subject", "AU12", "AU12_c", "AU04_r", "AU04_c"]]
    rows += [["a.png", 7, 0.93, 1, 2.5, False], [], ["b.png", "007", 0.2, 0, 0.1, None]]
    listing = manifest.list_frames(
        workbook(Path("m.xlsx"), notes=[["Hello"]], labels=[["T"], *rows])
    )
    assert [frame.subject for frame in listing.frames] == ["7", "007"]
    assert (listing.aus, listing.labels.tolist()) == ((4, 12), [[0, 1], [-1, 0]])
    with pytest.raises(UserError, match="'one' and 'two' both hold such a table"):
        manifest.list_frames(workbook(Path("m.xlsx"), one=rows, two=rows))
    codes = [["start", "end", "code"], [0, 0.8, "coded"], [0.1, 0.4, 12], [0.4, 0.6, 4]]
    assert read({workbook(Path("a.xlsx"), codes=codes): None}) == EXPECTED


def test_prepare_takes_the_coded_frames_by_the_videos_own_clock(tmp_path):
    times = [0, 100, 200, 600, 700, 800, 900]
    for name in "ab":
        write_video(tmp_path / f"videos/{name}.mkv", [face()[:32, :32]] * 7, milliseconds=times)
    codes = "video,start,end,code\na,0.1,0.9,coded\na,0.2,0.7,12\nb,0,0.1,neutral\n"
    files, who = [write(tmp_path / "codes/all.csv", codes)], tmp_path / "who.csv"
    with pytest.raises(UserError, match=r"its video, a, is not in .* --videos"):
        intervals.list_frames(files, 0)
    listing = intervals.list_frames(files, 0, tmp_path)
    assert [frame[:3] for frame in listing.frames] == [("a", "a.mkv", n) for n in range(2, 7)] + [
        ("b", "b.mkv", 1)
    ]
    assert listing.labels.ravel().tolist() == [0, 1, 1, 0, 0, 0]
    write(who, "video,subject,split,face\na.mkv,ann,val,right\nb,Ann,val,\n")
    frames = intervals.list_frames(files, 2, tmp_path, who=who).frames
    assert [(f.subject, f.frame, f.split, f.face) for f in frames] == [
        ("ann", 4, "val", "right"),
        ("ann", 1, "val", ""),
    ]
    write(who, who.read_text().replace("Ann,val", "Ann,test"))
    with pytest.raises(UserError, match="keep each subject in one split"):
        intervals.list_frames(files, 2, tmp_path, who=who)
