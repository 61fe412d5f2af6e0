"""Events and their measures, against a frame-by-frame loop and sums done by hand."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from audd_jax.summaries.events import Cleaning, find_events, signal_of, with_ends
from audd_jax.summaries.finder import Found
from audd_jax.summaries.measures import event_columns, trial_columns
from audd_jax.summaries.trials import Trial
from tests.summaries.made_up import frames

patterns = st.text(".-#^?", min_size=2, max_size=80)
seeded = settings(derandomize=True, deadline=None, max_examples=60)


def events_of(pattern, fps=10, au="AU12", **cleaning):
    signal = signal_of(with_ends(frames("v", fps, **{au: pattern})), au)
    return find_events(signal, 0.0, Cleaning(**cleaning).of(au))


def in_frames(events, fps=10):
    return np.round(fps * np.column_stack([events.onsets, events.offsets])).astype(int).tolist()


def measured(pattern, *spans):
    trials = [Trial("", *span) for span in spans or [(0, len(pattern) / 10)]]
    return trial_columns(Found(events_of(pattern), 0, np.nan), trials)


@seeded
@given(patterns, st.integers(0, 4))
def test_events_are_those_of_a_plain_loop(pattern, shortest):
    groups = [[]]
    for frame, level in enumerate(pattern):
        if level == "." or (groups[-1] and frame - groups[-1][-1] > 6):
            groups.append([])
        if level in "#^":
            groups[-1].append(frame)
    expected = [[held[0], held[-1] + 1] for held in groups if len(held) >= max(shortest, 1)]
    events = events_of(pattern, shortest=shortest / 10)
    assert in_frames(events) == expected
    scorable = [frame for frame, level in enumerate(pattern) if level != "?"]
    assert events.present.tolist() == [any(a <= n < b for a, b in expected) for n in scorable]


@seeded
@given(patterns)
def test_without_cleaning_the_events_are_the_tables_own_decisions(pattern):
    present = events_of(pattern, hysteresis=0, shortest=0).present
    assert present.tolist() == [level in "#^" for level in pattern if level != "?"]


@pytest.mark.parametrize("fps", [24, 25, 30, 30000 / 1001])
def test_flicker_goes_and_a_blink_of_two_frames_stays(fps):
    pattern = "..#...##...###.."
    assert in_frames(events_of(pattern, fps), fps) == [[11, 14]]
    assert in_frames(events_of(pattern, fps, "AU43", shortest=1), fps) == [[6, 8], [11, 14]]


def test_an_event_has_its_apex_and_says_which_ends_were_seen():
    trials = [Trial("first", 0, 1), Trial("second", 1, 2)]
    columns = event_columns(events_of("#^#..#-^^^#.?##?.........#"), trials)
    assert columns["apex"] == pytest.approx([0.1, 0.8, 1.3, 2.5])
    assert columns["duration"] == pytest.approx([0.3, 0.6, 0.2, 0.1])
    assert columns["peak"] == pytest.approx([0.99, 0.99, 0.9, 0.9])
    assert columns["onset_seen"].tolist() == [0, 1, 0, 1]
    assert columns["offset_seen"].tolist() == [1, 1, 0, 0]
    assert columns["trial"].tolist() == ["first", "first", "second", ""]


def test_a_gap_is_neither_absence_nor_a_second_event():
    columns = measured(".##????????##...####")
    assert columns["scorable_share"] == pytest.approx([12 / 20])
    assert columns["share"] == pytest.approx([8 / 12])
    assert columns["rate_per_minute"] == pytest.approx([2 / 1.2 * 60])
    assert np.isnan(columns["mean_duration"])  # none was seen from beginning to end
    unseen = measured("????")
    assert unseen["scorable_share"] == 0
    assert np.isnan([unseen[key] for key in ("share", "onsets", "rate_per_minute")]).all()


def test_a_frame_without_a_row_is_a_gap_and_a_slow_frame_counts_for_its_time():
    rows = frames("v", AU12=".#....#.").assign(timestamp=[0, 1, 4, 5, 6, 7, 8, 9]).drop([3, 4])
    events = find_events(signal_of(with_ends(rows), "AU12"), 0, Cleaning())
    assert events.offsets - events.onsets == pytest.approx([3, 1])
    scorable = trial_columns(Found(events, 0, 0), [Trial("", 0, 9)])["scorable_seconds"]
    assert scorable == pytest.approx([7])


@seeded
@given(patterns, st.floats(0.01, 0.99))
def test_two_trials_add_up_to_the_whole(pattern, where):
    end = len(pattern) / 10
    columns = measured(pattern, (0, end), (0, where * end), (where * end, end))
    present = columns["share"] * columns["scorable_seconds"]
    assert columns["scorable_seconds"][0] == pytest.approx(end - pattern.count("?") / 10)
    for whole, *parts in np.nan_to_num([present, columns["scorable_seconds"], columns["onsets"]]):
        assert whole == pytest.approx(sum(parts), abs=1e-3)
