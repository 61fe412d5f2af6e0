"""Resuming, and leaving the user's work alone."""

import signal
import subprocess
import sys

import numpy as np
import pytest

from data_pipelines.errors import UserError
from data_pipelines.faces.finder import FaceFinder
from data_pipelines.preparation import cropping, shards
from data_pipelines.preparation.workspace import sole_writer
from data_pipelines.storage.dataset import open_dataset
from tests.data import miniatures
from tests.data.numbered_frames import face, numbered_frame, shown, write

# Runs `audd`, which is killed as it frames its seventh record: in the middle of the second shard.
KILLED = """
import itertools, os, signal, sys
from audd_jax.cli.main import main
from data_pipelines.preparation import shards
from data_pipelines.storage import tfrecord

def framed(payload, real=tfrecord.framed, count=itertools.count(1)):
    if next(count) == 7:
        os.kill(os.getpid(), signal.SIGKILL)
    return real(payload)

shards.FRAMES_PER_SHARD, tfrecord.framed = 5, framed
main(sys.argv[1:])
"""


@pytest.fixture
def manifest(tmp_path):
    for number in (1, 2):
        write(tmp_path / f"{number}.png", numbered_frame(number))
    return write(tmp_path / "labels.csv", "path,subject,AU1\n1.png,a,1\n2.png,a,0\n")


def interrupt(*arguments):
    raise UserError("interrupted")


def test_a_killed_run_resumes_to_the_same_crops(
    tmp_path, data_dir, prepare, face_models, monkeypatch
):
    raw = miniatures.disfa(tmp_path / "raw").folder
    words = ["prepare", "disfa", raw, "--name", "set", "--data-dir", data_dir, "--workers", "3"]
    killed = subprocess.run([sys.executable, "-c", KILLED, *words], capture_output=True)
    assert killed.returncode == -signal.SIGKILL
    with pytest.raises(UserError, match="has not finished"):
        open_dataset(data_dir, "set")

    whole = prepare("disfa", raw, "--workers", 1, name="whole")
    crops, crop = [], cropping._crop
    monkeypatch.setattr(cropping, "_crop", lambda *given: crops.append(1) or crop(*given))
    monkeypatch.setattr(shards, "FRAMES_PER_SHARD", 5)
    resumed = prepare("disfa", raw, "--workers", 2)
    assert len(crops) == 31 - 5  # it went on in the middle of SN001's video
    assert resumed.frames.equals(whole.frames) and resumed.left_out.equals(whole.left_out)
    np.testing.assert_array_equal(resumed.labels, whole.labels)
    for row in whole.frames.index:
        assert resumed.jpeg(row) == whole.jpeg(row)
        np.testing.assert_array_equal(resumed.landmarks(row), whole.landmarks(row))
    assert not list(data_dir.glob(".*.preparing"))


def test_a_resume_drops_shards_whose_files_have_changed(manifest, prepare, refusal, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(shards, "kept_table", interrupt)
        assert "interrupted" in refusal("manifest", manifest, "--aligned")
    write(manifest.parent / "1.png", numbered_frame(777))
    assert shown(prepare("manifest", manifest, "--aligned").jpeg(0))[0] == 777


def test_the_same_command_again_does_nothing(manifest, prepare, monkeypatch):
    first = prepare("manifest", manifest, "--aligned")
    monkeypatch.setattr(shards, "write_shard", interrupt)
    assert prepare("manifest", manifest, "--aligned").frames.equals(first.frames)


def test_other_input_replaces_a_dataset_only_when_asked_and_whole(
    manifest, data_dir, prepare, refusal, monkeypatch
):
    prepare("manifest", manifest, "--aligned")
    write(manifest, "path,subject,AU1\n1.png,a,0\n")
    assert "--overwrite" in refusal("manifest", manifest, "--aligned")
    with monkeypatch.context() as patch:
        patch.setattr(shards, "kept_table", interrupt)
        refusal("manifest", manifest, "--aligned", "--overwrite")
    assert open_dataset(data_dir, "set").labels.tolist() == [[1], [0]]
    assert prepare("manifest", manifest, "--aligned", "--overwrite").labels.tolist() == [[0]]


def test_overwriting_spares_the_users_own_files(manifest, data_dir, prepare, refusal):
    download = write(data_dir / "raw/F001.zip", "precious")
    assert "not a prepared" in refusal("manifest", manifest, "--aligned", "--overwrite", name="raw")
    notes = write(prepare("manifest", manifest, "--aligned").folder / "notes.txt", "precious")
    assert "notes.txt" in refusal("manifest", manifest, "--aligned", "--overwrite")
    assert download.read_text() == notes.read_text() == "precious"


@pytest.mark.parametrize("name", ["..", "a/b", "", ".hidden"])
def test_a_name_is_no_path(name, manifest, refusal):
    assert "can't name a dataset" in refusal("manifest", manifest, "--aligned", name=name)


def test_two_runs_cant_write_one_dataset(manifest, data_dir, refusal):
    with sole_writer(data_dir, "set"):
        assert "another `audd prepare`" in refusal("manifest", manifest, "--aligned")


def test_nothing_kept_is_an_error_and_leaves_nothing(manifest, data_dir, refusal):
    write(manifest, "path,subject,AU1\nimages/1.png,a,0\n")
    message = refusal("manifest", manifest, "--aligned")
    assert "1 image missing" in message and str(manifest.parent / "images/1.png") in message
    with pytest.raises(UserError, match="no prepared dataset"):
        open_dataset(data_dir, "set")


def test_an_internal_error_is_not_counted_as_no_face(manifest, prepare, face_models, monkeypatch):
    monkeypatch.setattr(FaceFinder, "largest_face", lambda *given: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        prepare("manifest", manifest)


def test_pictures_are_read_only_a_little_ahead():
    asked = []

    def endless():
        while True:
            asked.append(1)
            yield cropping.Wanted(face, None, False)

    crops = cropping.crop_all(endless(), aligned=True, workers=2)
    for _ in range(30):
        next(crops)
    crops.close()
    assert len(asked) <= 30 + 8
