"""However `audd predict` is stopped, repeated or shared, each file is coded once and none is lost.

For 20 kills: AUDD_TEST_KILLS=20 pytest tests/inference/test_resuming_predict.py
"""

import errno
import itertools
import json
import os
import random
import signal
import time
from dataclasses import replace
from pathlib import Path

import jax
import pandas as pd
import pytest

import audd_jax
from audd_jax.cli.main import main
from audd_jax.inference import coding, overlay, table, tasks, timeline
from audd_jax.inference import predictor as predictors
from audd_jax.inference.jax_model import JaxModel
from audd_jax.workdir import folders
from tests.data.numbered_frames import write, write_video
from tests.inference.conftest import THRESHOLDS
from tests.inference.scenes import scene
from tests.processes import Process

KILLS = int(os.environ.get("AUDD_TEST_KILLS", 2))
ONE, TWO = scene(("ann", 20, 40)), scene(("ann", 20, 40), ("bob", 160, 40))
NAMES = ["in/a.mp4", "in/b.png", "in/sub/a.mp4"]


def files(folder):
    """Everything in a folder, hidden or not."""
    return {
        str(path.relative_to(folder)): path.is_file() and path.read_bytes()
        for path in Path(folder).rglob("*")
    }


@pytest.fixture
def run(predictor, tmp_path, monkeypatch):
    """Runs the command on `in` with a model that is loaded already, and returns what it coded."""
    monkeypatch.chdir(tmp_path)
    write_video(Path(NAMES[0]), [ONE, TWO])
    write(Path(NAMES[1]), TWO)
    write_video(Path(NAMES[2]), [ONE])
    monkeypatch.setattr(folders, "find_model", Path)
    coded, gather = [], predictors._gather
    monkeypatch.setattr(predictors, "_gather", lambda *a: coded.append(a[0].name) or gather(*a))
    monkeypatch.setattr(timeline, "write_timeline", lambda *a: write(a[-1], str(a[1])))  # is slow

    def run(*words, status=0, using=predictor):
        coded.clear()
        monkeypatch.setattr(predictors, "load", lambda *_: using)
        assert main(["predict", "ours", "in", *words]) == status
        return list(coded)

    return run


@pytest.fixture
def fail_at(monkeypatch):
    """Makes the given call of a function raise, counted from 1."""

    def arrange(owner, name, call, error):
        real, calls = getattr(owner, name), itertools.count(1)

        def failing(*given):
            if next(calls) == call:
                raise error
            return real(*given)

        monkeypatch.setattr(owner, name, failing)

    return arrange


@pytest.mark.slow
def test_kills_at_random_moments_end_in_the_same_files(predict, model_folder):
    for number in range(KILLS):
        write_video(Path(f"in/{number}.mp4"), [scene(("ann", 20 + number, 40)), ONE] * 2)
        write(Path(f"in/{number}.png"), TWO)
    words = ["predict", str(model_folder), "in"]
    assert main([*words, "--out=whole/aus.csv", "--overlay=whole/seen"]) == 0
    words += ["--out=cut/aus.csv", "--overlay=cut/seen"]
    rng, script = random.Random(0), "import sys, audd_jax.cli.main as m; sys.exit(m.main())"
    root = {"PYTHONPATH": str(Path(audd_jax.__file__).parents[1])}

    def tables():
        return {path: path.stat().st_mtime_ns for path in Path("cut").glob("*.parts/*.csv")}

    for _, how in zip(range(KILLS), itertools.cycle([signal.SIGKILL, signal.SIGTERM])):
        before = tables()
        process = Process("-c", script, *words, environment=root)
        process.until(lambda before=before: len(tables()) > len(before))
        time.sleep(rng.uniform(0, 0.3))
        process.popen.send_signal(how)
        assert process.popen.wait() in (-signal.SIGKILL, 128 + signal.SIGTERM), process.output()
        assert before.items() < tables().items()  # none was coded again
    assert main(words) == 0
    assert files("cut") == files("whole")


def test_a_stop_before_any_rename_is_made_good(run, fail_at):
    for name in NAMES[:2]:
        Path(name).unlink()
    run("--out=whole/aus.csv", "--overlay=whole/seen")
    # Its note and table, two pictures, its note again, and the joined note and table.
    for call in range(1, 8):
        words = f"--out={call}/aus.csv", f"--overlay={call}/seen"
        fail_at(Path, "replace", call, KeyboardInterrupt)
        assert len(run(*words, status=130) + run(*words)) == (2 if call <= 2 else 1)
        assert files(str(call)) == files("whole")


def test_a_full_disk_is_named_and_finished_files_are_kept(run, fail_at, capsys):
    run("--out=whole/aus.csv", "--overlay=whole/seen")
    words, full = ("--out=o/aus.csv", "--overlay=o/seen"), OSError(errno.ENOSPC, "No space left")
    fail_at(overlay, "_encode", 1, full)
    assert run(*words, status=1) == NAMES[:1]
    assert "o/seen/a.mp4.overlay.mp4: can't be written (No space left)" in capsys.readouterr().err
    fail_at(coding.shutil, "copyfileobj", 2, full)
    assert run(*words, status=1) == NAMES[1:]
    assert "o/aus.csv: can't be written" in capsys.readouterr().err
    assert run(*words) == run(*words) == [] and files("o") == files("whole")


def test_a_changed_input_is_coded_again_and_another_model_refused(run, fail_at, model, capsys):
    fail_at(coding.Coding, "_join", 1, KeyboardInterrupt)
    run("--out=aus.csv", status=130)
    other = predictors.Predictor(JaxModel(replace(model, params=jax.tree.map(abs, model.params))))
    assert run("--out=aus.csv", status=1, using=other) == []
    assert "other settings (model); add --overwrite" in capsys.readouterr().err
    assert run("--out=aus.csv", "--people=2", status=1) == []
    write(Path(NAMES[1]), ONE)
    assert run("--out=aus.csv") == [NAMES[1]]
    assert list(pd.read_csv("aus.csv").input).count(NAMES[1]) == 1
    write(Path(NAMES[1]), TWO)
    assert run("--out=aus.csv", status=1) == []
    assert "they have changed" in capsys.readouterr().err


def test_the_note_and_an_edited_table(run, capsys):
    run("--out=aus.csv", "--face=Left")
    note = json.loads(Path("aus.csv.json").read_text())
    assert (note["format_version"], note["model"], note["face"]) == (1, "ours", "left")
    assert note["version"] == audd_jax.__version__
    assert note["thresholds"] == dict(
        zip(["AU01", "AU02", "AU04", "AU06", "AU12"], THRESHOLDS, strict=True)
    )
    write(Path("aus.csv"), Path("aus.csv").read_text() + "mine")
    run("--out=aus.csv", "--face=left", status=1)
    assert "has been changed since" in capsys.readouterr().err
    write(Path("new.csv.json"), "mine")
    run("--out=new.csv", status=1)
    assert Path("new.csv.json").read_text() == "mine"


def test_mending_a_broken_file_costs_only_that_file(run):
    write(Path(NAMES[1]), "no photo")
    run("--out=aus.csv", status=1)
    write(Path(NAMES[1]), ONE)
    assert run("--out=aus.csv", "--overwrite") == [NAMES[1]]
    assert sorted(path.name for path in Path().iterdir()) == ["aus.csv", "aus.csv.json", "in"]


def test_an_input_with_too_few_people_is_named(run, capsys):
    run("--out=aus.csv", "--people=2")
    [warning] = [line for line in capsys.readouterr().err.splitlines() if "people" in line]
    assert "in/sub/a.mp4: shows 1 of the 2 people" in warning


def test_two_commands_cannot_write_one_table(run, capsys):
    with tasks.sole_writer(Path("aus.csv")):
        assert run("--out=aus.csv", "--overwrite", status=1) == []
    assert "another `audd predict` is writing it" in capsys.readouterr().err


def test_jobs_share_a_list(run, capsys):
    with tasks.claim(Path("each/b.png.csv")):
        assert run("--out-dir=each") == NAMES[::2]
    assert "Left to other jobs: in/b.png" in capsys.readouterr().out
    assert run("--out-dir=each", "--out=joined.csv") == [NAMES[1]]
    assert (
        run("--out-dir=each", "--overlay=seen") == [] and len(list(Path("seen").rglob("*.*"))) == 6
    )
    run("--out=alone.csv")
    assert Path("joined.csv").read_bytes() == Path("alone.csv").read_bytes()
    assert set(pd.read_csv("each/sub/a.mp4.csv").input) == {NAMES[2]}
    write(Path(NAMES[1]), ONE)
    assert run("--out-dir=each", status=1) == []
    assert run("--out-dir=each", "--overwrite") == [NAMES[1]]


def test_a_video_in_pieces_gives_the_same_files(run, monkeypatch):
    write_video(Path(NAMES[0]), [scene(("bob", 160, 40)), TWO, scene(), TWO, TWO] * 4)
    run("--out=whole/aus.csv", "--overlay=whole/seen", "--people=2")
    for module in (table, overlay):
        monkeypatch.setattr(module, "ROWS_AT_ONCE", 3)
    monkeypatch.setattr(predictors, "_MOST_SCORES", 1)
    run("--out=pieces/aus.csv", "--overlay=pieces/seen", "--people=2")
    assert files("pieces") == files("whole")


def test_a_long_timeline_keeps_an_action_of_one_frame():
    rows = pd.DataFrame({"frame": range(1, 5001), "face_id": 0, "profile": 0, "tiny": 0})
    rows = rows.assign(timestamp=(rows.frame - 1) / 10, AU12=(rows.frame == 778) * 0.9)
    steps = timeline.steps_of([rows[:777], rows[777:]], 5000, ["AU12"])
    assert (len(steps.people[0]), steps.edges.iloc[-1]) == (1000, pytest.approx(500))
    assert list(steps.edges[:-1][steps.people[0].AU12 > 0]) == [77.5]
