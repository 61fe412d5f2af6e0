"""`audd agree`, against scikit-learn and SciPy."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import cohen_kappa_score, f1_score

from audd_jax.summaries import pictures, summarise
from audd_jax.summaries.agreement import agreement_table, count, runs
from tests.data.numbered_frames import write, write_video
from tests.summaries.made_up import frames, write_table

CODES = "start,end,code\n0,1,coded\n0.2,0.5,AU12\n"


@pytest.fixture
def agree(audd, monkeypatch):
    """Returns the row of AU12."""
    monkeypatch.setattr(pictures, "draw_events", lambda *_: None)

    def run(*words):
        audd("agree", "aus.csv", *words, "--out=out", "--overwrite")
        return pd.read_csv("out/agreement.csv", index_col="au").loc["AU12"]

    return run


@pytest.fixture
def dyad(audd):
    people = frames("a.mp4", AU12="..###.....##"), frames("a.mp4", face_id=1, AU12="......###...")
    write_table(Path("aus.csv"), *people)
    return write(Path("a.csv"), CODES)


@pytest.mark.parametrize("seed", range(5))
def test_the_measures_are_the_usual_ones(seed):
    rng = np.random.default_rng(seed)
    theirs, ours = rng.random((2, 6, 60)) < rng.uniform(0.2, 0.7)
    ours = np.where(rng.random(ours.shape) < 0.5, theirs, ours)
    counts = np.array([[count(*pair)] for pair in zip(theirs, ours, strict=True)])
    row = agreement_table(counts, ["AU12"]).iloc[0]
    assert row["kappa"] == pytest.approx(cohen_kappa_score(theirs.ravel(), ours.ravel()))
    assert row["f1"] == pytest.approx(100 * f1_score(theirs.ravel(), ours.ravel()))
    matched = events = 0
    for a, b in zip(map(runs, theirs), map(runs, ours), strict=True):
        overlap = (a[:, None, 0] < b[:, 1]) & (b[:, 0] < a[:, None, 1])
        matched += overlap[linear_sum_assignment(overlap, maximize=True)].sum()
        events += len(a) + len(b)
    assert row["event_f1"] == pytest.approx(200 * matched / events)
    for name in ("kappa", "f1", "event_f1"):
        assert row[f"{name}_low"] < row[name] < row[f"{name}_high"]


def test_intervals_come_from_recordings_and_not_from_frames():
    present = np.arange(1000) % 10 < 5
    right, wrong = [count(present, present)], [count(present, ~present)]
    row = agreement_table(np.array([right] * 3 + [wrong] * 3), ["AU12"]).iloc[0]
    assert row["kappa_low"] < -0.6 and row["kappa_high"] > 0.6
    assert agreement_table(np.array([right] * 4), ["AU12"])["kappa_low"].isna().all()


def test_only_what_both_sides_scored_counts(agree):
    write_table(Path("aus.csv"), frames("a.mp4", AU12="..#????????##..#.###"))
    row = agree(write(Path("a.csv"), "start,end,code\n0,1.7,coded\n0.2,1.2,12\n"))
    assert row[["both", "only_table", "only_reference", "neither"]].tolist() == [2, 2, 0, 5]
    assert row[["matched_events", "events", "reference_events"]].tolist() == [1, 2, 1]


def test_the_coded_face_is_named_and_never_guessed(audd, agree, dyad):
    assert "a.mp4, frame 1: has the faces 0, 1; say who" in audd(
        "agree", "aus.csv", dyad, fails=True
    )
    assert [agree(dyad, f"--face={face}")["f1"] for face in "01"] == [100, 0]
    assert "by its face_id" in audd("agree", "aus.csv", dyad, "--face=left", fails=True)
    write_video(Path("a.mp4"), np.zeros((2, 80, 200, 3), np.uint8))
    assert [agree(dyad, f"--face={face}")["f1"] for face in ("left", "0.6,0,1,1")] == [100, 0]
    who = write(Path("who.csv"), "input,face_id,split\na.mp4,0,test\n")
    assert agree(dyad, "--who", who, "--split=test", "--face=1")["f1"] == 100
    assert "nobody" in audd("agree", "aus.csv", dyad, "--who", who, "--split=val", fails=True)


def test_openface_is_compared_on_the_same_face(audd, agree, dyad):
    def openface(*noses, fps=10, length=12, nose="x_30, y_30"):
        rows = [
            f"{n + 1}, {face_id}, {n / fps}, 0.98, {int(n < 10)}, {x}, 35.0, 1.2, {smile}.00, 0.00"
            for face_id, x in enumerate(noses)
            for n, smile in enumerate(("001110000000" if x < 100 else "111111111111")[:length])
        ]
        header = f"frame, face_id, timestamp, confidence, success, {nose}, AU12_r, AU12_c, AU45_c"
        write(Path("processed/a_of_details.txt"), "Input:a.mp4")
        return write(Path("processed/a.csv"), "\n".join([header, *rows])).parent

    row = agree(openface(135, 35), "--face=0")
    assert row[["kappa", "both", "neither"]].tolist() == [1, 3, 7]
    assert "both sides" in audd("agree", "aus.csv", openface(135), "--face=0", fails=True)
    converted = openface(35, fps=5, length=6)
    assert "same file" in audd("agree", "aus.csv", converted, "--face=0", fails=True)
    # The same frames on a wrong clock, and 3D landmarks, which are no pixels.
    for odd in ({"fps": 1000}, {"nose": "X_30, Y_30"}):
        row = agree(openface(-5 if "nose" in odd else 35, **odd), "--face=0")
        assert row[["kappa", "both", "neither"]].tolist() == [1, 3, 7]


@pytest.mark.parametrize("written", ["summary/elan", "summary/events.csv"])
def test_what_summarise_writes_reads_back_as_a_coders_file(audd, agree, dyad, written, monkeypatch):
    monkeypatch.setattr(summarise, "draw_events", lambda *_: None)
    audd("summarise", "aus.csv", "--out=summary")
    row = agree(written, "--coded=all")
    assert row[["kappa", "event_f1", "both", "neither"]].tolist() == [1, 100, 8, 16]
