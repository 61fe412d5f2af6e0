"""`audd summarise`, as it is typed."""

import json
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pandas as pd
import pytest

from audd_jax.summaries import frame_tables, summarise
from tests.data.numbered_frames import write
from tests.summaries.made_up import frames, write_table

SMILES = "..###.....##-##....."
TRIALS = (
    "video,trial,start,end,condition\na,rest,0,1,=calm\nA.MP4,story,1,2,funny\nb,rest,0,2,calm\n"
)


@pytest.fixture
def table(tmp_path):
    ann = frames("videos/a.mp4", AU12=SMILES, AU43="." * 20)
    bob = frames("videos/a.mp4", face_id=1, AU12="." * 15 + "#####", AU43="." * 20)
    bob.loc[15:, "profile"] = 1
    empty = frames("videos/b.mp4", AU12="?" * 20, AU43="?" * 20).assign(success=0, face_id=None)
    photo = frames("videos/c.jpg", AU12="#", AU43=".")
    return write_table(tmp_path / "aus.csv", ann, bob, empty, photo, errors={"d.mp4": "cut short"})


@pytest.fixture
def without_pictures(monkeypatch):
    monkeypatch.setattr(summarise, "draw_events", lambda *_: None)


def summary(folder="out"):
    return pd.read_csv(f"{folder}/summary.csv")


def test_a_row_for_each_person_trial_and_au(audd, table):
    said = audd("summarise", table, "--trials", write(Path("t.csv"), TRIALS), "--out=out")
    assert "left out: videos/c.jpg" in said and "in full: d.mp4" in said
    assert len(summary()) == (2 * 2 + 1) * 2
    rows = summary().query("au == 'AU12'")
    expected = {
        "face_id": [0, 0, 1, 1, None],
        "scorable_share": [1, 1, 1, 0.5, 0],
        "share": [0.3, 0.5, 0, 0, None],
        "rate_per_minute": [60, 60, 0, 0, None],
        "mean_duration": [0.3, 0.5, None, None, None],
    }
    pd.testing.assert_frame_equal(
        rows[list(expected)], pd.DataFrame(expected, rows.index, dtype=float)
    )
    assert rows["condition"].tolist() == ["'=calm", "funny", "'=calm", "funny", "calm"]
    events = pd.read_csv("out/events.csv")[["trial", "onset", "offset"]]
    assert events.to_numpy().tolist() == [["rest", 0.2, 0.5], ["story", 1.0, 1.5]]
    assert json.loads(Path("out/settings.json").read_text())["model"] == "made-up"
    assert sorted(path.name for path in Path("out/pictures").iterdir()) == [
        "a.mp4.png",
        "b.mp4.png",
    ]

    elan = ElementTree.parse("out/elan/a.mp4.eaf")
    times = {
        slot.get("TIME_SLOT_ID"): int(slot.get("TIME_VALUE")) for slot in elan.iter("TIME_SLOT")
    }
    tiers = {
        tier.get("TIER_ID"): [
            (times[one.get("TIME_SLOT_REF1")], times[one.get("TIME_SLOT_REF2")], one[0].text)
            for one in tier.iter("ALIGNABLE_ANNOTATION")
        ]
        for tier in elan.iter("TIER")
    }
    assert tiers["face 0 AU12"] == [(200, 500, "AU12"), (1000, 1500, "AU12")]
    assert tiers["face 1 AU12"] == [(1500, 2000, "unscorable")]
    assert tiers["trials 1"] == [(0, 1000, "rest"), (1000, 2000, "story")]
    assert elan.find(".//MEDIA_DESCRIPTOR").get("RELATIVE_MEDIA_URL") == "../../videos/a.mp4"


@pytest.mark.usefixtures("without_pictures")
def test_the_result_is_the_same_however_the_table_is_kept(audd, table, monkeypatch):
    audd("summarise", table, "--out=out")
    rows = pd.read_csv(table)
    for name, own in rows.groupby("input"):
        write_table(Path("each", f"{name}.csv"), own)
    write(Path("excel.csv"), "\ufeffA title\r\n" + rows.to_csv(sep=";", decimal=",", index=False))
    rows.to_csv("from_r.csv", na_rep="NA", quoting=2)
    monkeypatch.setattr(frame_tables, "_ROWS_AT_ONCE", 17)
    for source in ("each", "excel.csv", "from_r.csv"):
        audd("summarise", source, "--out=again", "--overwrite")
        pd.testing.assert_frame_equal(summary("again"), summary())


@pytest.mark.usefixtures("without_pictures")
def test_a_table_without_a_note_keeps_its_own_decisions(audd):
    rows = frames("a.mp4", AU12=[0.1, 0.3, 0.3, 0.2], AU04=[0.1, 0.8, 0.8, 0.1])
    rows = rows.assign(AU12_c=[0, 1, 1, 0], AU04_c=0)
    audd("summarise", write_table(Path("old.csv"), rows, note=False), "--out=out")
    assert summary().set_index("au")["share"].to_dict() == {"AU04": 0, "AU12": 0.5}
    stale = write_table(Path("stale.csv"), rows)
    assert "threshold in stale.csv.json" in audd("summarise", stale, "--out=new", fails=True)


@pytest.mark.usefixtures("without_pictures")
def test_a_baseline_takes_away_a_resting_face_and_leaves_the_table(audd):
    stern = [0.6] * 15 + [0.99] * 5  # rests above the threshold, and frowns at the end
    table = write_table(Path("aus.csv"), frames("a.mp4", AU04=stern, AU12="....." + "#" * 15))
    before = table.read_bytes()
    trials = write(Path("t.csv"), "trial,start,end\nneutral,0,0.3\ntalk,0.5,2\n")

    def shares(*options):
        audd("summarise", table, "--trials", trials, "--out=out", "--overwrite", *options)
        return summary().query("trial == 'talk'")["share"].tolist()

    assert shares() == [1, 1]
    assert shares("--baseline=Neutral") == pytest.approx([1 / 3, 1], abs=1e-5)
    assert summary()["resting"][:2].tolist() == [0.6, 0.01]
    assert shares("--baseline=recording")[0] == pytest.approx(1 / 3, abs=1e-5)
    assert table.read_bytes() == before
    assert "no such trial in a.mp4" in audd(
        "summarise", table, "--out=x", "--baseline=calm", fails=True
    )


@pytest.mark.usefixtures("without_pictures")
def test_no_ones_work_is_overwritten(audd, table):
    audd("summarise", table, "--out=out")
    assert "add --overwrite" in audd("summarise", table, "--out=out", fails=True)
    assert "holds other files" in audd("summarise", table, "--out=.", "--overwrite", fails=True)
    corrected = write(Path("out/elan/a.mp4.eaf"), "a coder's corrections")
    assert "a.mp4.eaf: was added or changed" in audd(
        "summarise", table, "--out=out", "--overwrite", fails=True
    )
    assert corrected.read_text() == "a coder's corrections"


@pytest.mark.usefixtures("without_pictures")
def test_namesakes_get_files_of_their_own_inside_the_folder(audd):
    people = [frames(f"../{name}/cam.mp4", AU12=SMILES) for name in ("p1", "p2")]
    audd("summarise", write_table(Path("aus.csv"), *people), "--out=out")
    assert sorted(map(str, Path().rglob("*.eaf"))) == [f"out/elan/p{n}/cam.mp4.eaf" for n in (1, 2)]
    trials = write(Path("t.csv"), "video,start,end\ncam,0,1\n")
    assert "could be ../p1/cam.mp4 or" in audd(
        "summarise", "aus.csv", "--out=x", "--trials", trials, fails=True
    )
    write(trials, "video,start,end\nD:\\study\\p2\\cam.mp4,0,1\n")
    audd("summarise", "aus.csv", "--out=x", "--trials", trials)
    assert summary("x")["input"].tolist() == ["../p2/cam.mp4"]


@pytest.mark.parametrize(
    ("trials", "message"),
    [
        ("start,end\n0,1000\n1000,2000", "line 2: ends at 1000 s, but videos/a.mp4 lasts 2 s"),
        ("start,end\n1,0.5", "line 2: ends at 0.5, which is not after"),
        ("start,end\n0,soon", "line 2: 'soon' is no time"),
        ("video,start,end\nz.mp4,0,1", "has no trial of videos/a.mp4"),
        ("who,trial,start,end\nann,x,0,1\nbob,x,1,2", "line 3: repeats trial x"),
        ("start,end,share\n0,1,big", "the summary has its own share"),
        ("start_ms,end_ms\n0,1", "start and end (in seconds)"),
    ],
)
def test_mistakes_in_the_trials_name_their_place(audd, table, trials, message):
    words = "summarise", table, "--out=out", "--trials", write(Path("t.csv"), trials)
    assert message in audd(*words, fails=True)
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: rows.replace({"AU12": {0.9: 90}}), "line 6: '90.0' is no AU12"),
        (lambda rows: pd.concat([rows[:1], rows]), "line 3: repeats a face of frame 1"),
        (lambda rows: rows.drop(columns="timestamp"), "is no CSV of `audd predict`"),
        (lambda rows: rows[-1:], "holds no video"),
        (lambda rows: rows[:0], "has a header and no rows"),
    ],
)
def test_mistakes_in_the_table_name_their_place(audd, table, change, message):
    change(pd.read_csv(table)).to_csv(table, index=False)
    assert message in audd("summarise", table, "--out=out", fails=True)


def test_the_commands_do_not_wait_for_jax():
    modules = "audd_jax.summaries.summarise, audd_jax.summaries.agree, audd_jax.cli.agree"
    check = f"import sys, {modules}; sys.exit('jax' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
