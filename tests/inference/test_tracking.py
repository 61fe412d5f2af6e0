"""Every face of every frame gets a row, and each person one number."""

import numpy as np
import pytest

from audd_jax.inference.inputs import Frame, Input
from audd_jax.inference.tracking import stretches
from data_pipelines.faces import finder
from data_pipelines.media.videos import read_video
from tests import needs
from tests.inference.scenes import centres, scene

ANN, BOB = ("ann", 20, 40), ("bob", 160, 40)


def frames_of(table, face_id):
    return list(table.frame[table.face_id == face_id])


def test_an_action_of_one_frame_shows(predictor):
    video = np.stack([scene(ANN, smiling=number == 6) for number in range(1, 13)])
    scores = predictor(video)[list(predictor.aus)].to_numpy()
    # The drawn grin counts as a cover, so only the upper face's AUs are left to show it.
    change = np.nanmax(np.abs(scores - np.median(scores, axis=0)), axis=1)
    assert change[5] > 3 * np.delete(change, 5).max()


@pytest.mark.parametrize(("enters", "leaves"), [(4, 17), (15, 18), (19, 20)])
def test_someone_who_enters_has_rows_from_their_first_frame(enters, leaves, predictor):
    alone, both = scene(ANN), scene(ANN, BOB)
    table = predictor(np.stack([both if enters <= n <= leaves else alone for n in range(1, 21)]))
    assert frames_of(table, 0) == list(range(1, 21))
    assert frames_of(table, 1) == list(range(enters, leaves + 1))


def test_a_face_in_one_frame_of_an_empty_room_is_found(predictor):
    table = predictor(np.stack([scene(ANN) if n == 4 else scene() for n in range(1, 9)]))
    assert list(table.success) == [0, 0, 0, 1, 0, 0, 0, 0]


@pytest.mark.parametrize("fps", [1, 12, 30, 240])
def test_searches_are_at_most_half_a_second_apart(fps):
    frames = [Frame(n + 1, n / fps, np.zeros((1, 1, 3))) for n in range(100)]
    parts = list(stretches(frames))
    assert [frame.number for part in parts for frame in part] == list(range(1, 101))
    assert max(part[-1].seconds - part[0].seconds for part in parts) < 0.5


def test_most_frames_are_followed_and_not_searched(predictor, monkeypatch):
    searches, detect = [], finder.detect_faces
    monkeypatch.setattr(finder, "detect_faces", lambda *a: searches.append(1) or detect(*a))
    table = predictor(np.stack([scene(("ann", 20 + 2 * n, 40)) for n in range(24)]))
    assert (len(searches), frames_of(table, 0)) == (3, list(range(1, 25)))


@pytest.mark.parametrize("behind", ["bob", "ann"], ids=["strangers", "twins"])
def test_two_who_cross_keep_their_numbers(behind, predictor):
    lefts = np.linspace(10, 170, 33)
    table = predictor(np.stack([scene((behind, 180 - x, 46), ("ann", x, 40)) for x in lefts]))
    assert set(table.face_id) == {0, 1}
    apart = [*range(1, 12), *range(23, 34)]  # the frames in which the heads do not touch
    for face_id, path in enumerate([lefts, 180 - lefts]):
        own = table[(table.face_id == face_id) & table.frame.isin(apart)]
        assert list(own.frame) == apart
        assert np.abs(centres(own) - 36 - path[own.frame - 1]).max() < 4


def test_two_who_swap_at_a_cut_keep_their_numbers(predictor):
    swapped = scene(("bob", *ANN[1:]), ("ann", *BOB[1:]))
    table = predictor(np.stack([scene(ANN, BOB)] * 4 + [swapped] * 4))
    assert list(centres(table[table.face_id == 0]) > 128) == [False] * 4 + [True] * 4
    assert set(table.face_id) == {0, 1}


@pytest.mark.parametrize(("second", "numbers"), [("ann", [0, 0]), ("cat", [0, 1])])
def test_after_a_gap_looks_decide(second, numbers, predictor):
    video = np.stack([scene(ANN), scene(), scene(), scene((second, *ANN[1:]))])
    assert list(predictor(video, fps=2).face_id.dropna()) == numbers


def test_following_agrees_with_searching_every_frame(predictor):
    images = [scene(("ann", 10 + 3 * n, 30 + n), BOB, side=72 + n) for n in range(14)]
    followed, searched = (predictor(images, fps=fps)[list(predictor.aus)] for fps in (25, None))
    assert len(followed) == len(searched) == 28
    assert np.abs(followed - searched).mean(axis=None) < 0.02


def test_a_large_picture_is_searched_finely_once_a_second_and_nobody_loses_rows(
    predictor, monkeypatch
):
    alone = scene(("ann", 100, 20), size=(160, 2560), side=120)
    both = alone.copy()
    both[:, 2000:] = scene(("bob", 40, 40), size=(160, 560), side=72)
    assert [len(finder.FaceFinder().all_faces(both, [side])) for side in (640, 1280)] == [1, 2]
    sides, detect = [], finder.detect_faces
    monkeypatch.setattr(finder, "detect_faces", lambda *a: sides.append(a[1]) or detect(*a))
    table = predictor(np.stack([alone] * 2 + [both] * 15), fps=8)
    assert (frames_of(table, 0), frames_of(table, 1)) == (list(range(1, 18)), list(range(3, 18)))
    assert (sides.count(640), sides.count(1280)) == (5, 3)


def test_few_frames_are_held_however_long_the_video(predictor):
    held, most = set(), []

    class Counted(np.ndarray):
        def __del__(self):
            held.discard(id(self))

    def frames():
        for index in range(300):
            image = np.zeros((16, 16, 3), np.uint8).view(Counted)
            held.add(id(image))
            most.append(len(held))
            yield Frame(index + 1, index / 10, image)

    outcomes = predictor.outcomes([Input("long", True, frames)])
    assert [outcome.last_frame for outcome in outcomes] == [300] and max(most) < 50


@pytest.mark.parametrize(
    ("name", "frames", "people"), [("please.mkv", 73, 1), ("two-people.gif", 56, 2)]
)
def test_real_clips(name, frames, people, predictor):
    table = predictor(needs.shared("clips") / name)
    assert list(zip(table.frame, table.face_id, strict=True)) == [
        (frame, person) for frame in range(1, frames + 1) for person in range(people)
    ]


def test_a_tilted_head_does_not_jump_at_each_search(predictor):
    tilted = list(read_video(needs.shared("clips") / "two-people.gif"))[30].rgb()
    table = predictor(np.stack([tilted] * 8), fps=8)
    boxes = table.groupby("face_id")[["face_x", "face_y", "face_width", "face_height"]]
    assert (boxes.max() - boxes.min()).max(axis=None) < 2
