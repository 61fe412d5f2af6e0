"""Which face is meant, and who keeps which number."""

from pathlib import Path

import numpy as np
import pytest

from audd_jax import UserError
from audd_jax.cli.main import main
from data_pipelines.faces.choice import face_choice
from data_pipelines.media.photos import read_photo
from data_pipelines.storage.crops import decode_crop
from data_pipelines.storage.dataset import open_dataset
from tests import needs
from tests.data.numbered_frames import write, write_video
from tests.inference.scenes import centres, scene

ANN, BOB = ("ann", 20, 40), ("bob", 160, 40)
CAT_FOR_ANN = ("cat", *ANN[1:])  # as Ann might look when the light has changed


def people(table):
    """Each frame's face_ids, from left to right."""
    faces = table[table.success == 1].sort_values(["frame", "face_x"])
    return [list(faces.face_id[faces.frame == frame]) for frame in table.frame.unique()]


def film(*scenes):
    return np.stack([scene(*each) for each in scenes])


def test_a_cut_to_another_person_starts_a_new_number(predictor):
    paths = sorted(needs.shared("london").glob("neutral/*.jpg"))[:6]
    video = np.stack([read_photo(path)[::2, ::2] for path in paths])
    assert list(predictor(video[[0, 0, 1, 2, 3, 0, 4, 5]]).face_id) == [0, 0, 1, 2, 3, 0, 4, 5]


def test_someone_unchanged_is_known_after_a_minute(predictor):
    assert people(predictor(film([ANN], [], [BOB], [ANN]), fps=1 / 30)) == [[0], [], [1], [0]]


def test_a_number_of_people_keep_theirs_from_left_to_right(predictor):
    video = film([BOB], [ANN, BOB], [BOB], [], [CAT_FOR_ANN], [CAT_FOR_ANN, BOB])
    assert people(predictor(video, fps=0.1))[-1] == [2, 0]
    assert people(predictor(video, fps=0.1, people=2)) == [[1], [0, 1], [1], [], [0], [0, 1]]


def test_a_face_in_the_background_takes_nobodys_number(predictor):
    far = scene(("cat", 105, 10), side=34)
    video = np.stack([np.where(far == 110, each, far) for each in film([], [BOB], [ANN, BOB])])
    assert people(predictor(video, fps=0.1, people=2)) == [[2], [2, 1], [0, 2, 1]]


@pytest.mark.parametrize(("face", "x"), [("left", 56), ("RIGHT", 196), ("0.6,0.2,0.9,0.8", 196)])
def test_a_side_or_region_never_falls_back_on_the_other_face(face, x, predictor):
    other = BOB if x < 128 else ANN
    table = predictor(film([other], [ANN, BOB], [other], [ANN, BOB]), fps=0.1, face=face)
    assert people(table) == [[], [0], [], [0]]
    assert centres(table)[1::2] == pytest.approx([x, x], abs=4)


def test_a_stranger_on_that_side_is_told_apart_unless_there_is_one_person(predictor):
    video = film([("bob", *ANN[1:])], [ANN], [ANN])
    assert people(predictor(video, face="left")) == [[1], [0], [0]]
    assert people(predictor(video, face="left", people=1)) == [[0], [0], [0]]


@pytest.mark.parametrize("text", ["0,0,.5,1", " 0 0 0.50 1.0", "0; 0; 0.5; 1"])
def test_a_region_has_one_spelling(text):
    assert face_choice(text) == "0,0,0.5,1"


@pytest.mark.parametrize("text", ["middle", "0,0,1", "0,0,320,480", "0.5,0,0.2,1", "0,0,nan,1"])
def test_what_is_no_region_is_refused(text):
    with pytest.raises(UserError, match="shares of the frame"):
        face_choice(text)


@pytest.fixture
def prepare(face_models, tmp_path, monkeypatch, capsys):
    """Prepares rows of `path,subject,frame,face`. Returns who is in each crop, or the error."""
    monkeypatch.chdir(tmp_path)
    write_video(Path("a.mp4"), film([ANN, BOB], [BOB], [("bob", *ANN[1:]), ("ann", *BOB[1:])]))

    def run(rows, *words, label="1"):
        lines = [f"{row},{label}\n" for row in rows]
        write(Path("m.csv"), "".join(["path,subject,frame,face,AU12\n", *lines]))
        if main(["prepare", "manifest", "m.csv", "--name=set", "--overwrite", *words]):
            return capsys.readouterr().err
        dataset = open_dataset(Path("data"), "set")
        colours = [decode_crop(dataset.jpeg(row), 64)[32, 20] for row in dataset.frames.index]
        return ["ann" if red > 1.35 * blue else "bob" for red, _, blue in colours]

    return run


def test_prepare_asks_which_of_two_labelled_faces(prepare):
    rows = ["a.mp4,s,1,", "a.mp4,s,2,"]
    assert "a.mp4, frame 1: has faces of like size, at (0.22, 0.4" in prepare(rows)
    assert "like size within '0,0,1,1'" in prepare(rows, "--face=0,0,1,1")
    assert prepare(rows, "--face=left") == ["ann"]
    assert prepare(rows, "--face=right") == ["bob", "bob"]
    assert len(prepare(rows, "--face=largest")) == len(prepare(rows, label="")) == 2


def test_prepare_sees_a_second_face_that_the_coarsest_search_misses(prepare):
    wide = scene(("ann", 100, 200), size=(540, 1920), side=130)
    wide[:, 960:] = scene(("bob", 600, 200), size=(540, 960), side=75)
    assert "like size" in prepare([f"{write(Path('wide.png'), wide)},s,1,"])


def test_a_manifest_names_each_rows_face(prepare):
    rows = ["a.mp4,s,1,Left", "a.mp4,t,1,", 'a.mp4,s,3,"0.5,0,1,1"']
    assert prepare(rows, "--face=right") == ["ann", "bob", "ann"]
    assert "m.csv, line 2: face is 'middle'" in prepare(["a.mp4,s,1,middle"])


def test_prepare_follows_a_numbered_person(prepare):
    rows = [f"a.mp4,s,{frame}," for frame in (1, 2, 3)]
    assert prepare(rows, "--people=2", "--face=0") == ["ann", "ann"]
    assert prepare([f"{row}1" for row in rows], "--people=2") == ["bob"] * 3
    assert "with --people, at least 2" in prepare(rows, "--face=1")
    assert "shows 2 of the 3 people" in prepare(rows, "--face=1", "--people=3")
