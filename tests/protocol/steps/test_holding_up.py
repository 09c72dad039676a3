import numpy as np
import pytest

from tests.made_up_logs import DAY, examples_of, lasting_states, learn, learn_and_label, meanings, sensor


@pytest.mark.parametrize(("k", "memory", "is_taught"), [(2, 0, False), (3, 0.8, True)])
def test_windows_given_ninety_percent_are_right_about_that_often(k, memory, is_taught):
    right = []
    for random in map(np.random.default_rng, range(3)):
        truth = lasting_states(random, 80 * DAY, k, 24)
        logs, examples = [sensor(random, truth, 1.7, memory) for _ in range(3)], examples_of(truth)
        outcome, later = learn_and_label(logs, 14 * DAY, k=k, examples=examples if is_taught else None)
        right += list((meanings(outcome, truth)[later.states] == truth[14 * DAY :])[abs(later.confidence - 0.9) < 0.04])
    assert len(right) > 500
    assert 0.85 <= np.mean(right) <= 0.95


def test_clear_states_hold_and_each_change_shows_in_its_own_window():
    random = np.random.default_rng(0)
    truth = lasting_states(random, 20 * DAY, 3, 40)
    outcome, later = learn_and_label([sensor(random, truth, 12) for _ in range(2)], 10 * DAY, k=3)
    assert (outcome.held_out, outcome.notes[1:]) == (1, [])
    assert np.array_equal(meanings(outcome, truth)[later.states], truth[10 * DAY :])


def test_examples_that_no_sensor_shows_do_not_hold():
    random = np.random.default_rng(0)
    truth = lasting_states(random, 7 * DAY)
    drifts = random.standard_normal((3, 7 * DAY, 2)).cumsum(axis=1)
    assert learn(drifts, examples=examples_of(truth))[0].held_out < 0.7


def test_a_state_that_is_only_a_stretch_of_the_calendar_is_flagged():
    random = np.random.default_rng(0)
    truth = lasting_states(random, 8 * DAY)
    truth[2 * DAY : 4 * DAY] = 2
    outcome, _ = learn([sensor(random, truth, 12) for _ in range(2)], k=3)
    [note] = [note for note in outcome.notes if "calendar" in note]
    assert (
        f"State {outcome.labels[2 * DAY]} is one stretch of the calendar, from 1970-01-03T00:00:00Z to 1970-01-05"
        in note
    )
    assert outcome.held_out == pytest.approx(0.75, abs=0.02)


def test_the_hour_decides_only_where_the_sensors_cannot():
    random = np.random.default_rng(0)
    truth = np.arange(12 * DAY) % DAY // 32
    truth[-DAY:] = 2
    outcome, later = learn_and_label(
        [sensor(random, truth // 2, 12) for _ in range(2)], 8 * DAY, examples=examples_of(truth)
    )
    right = meanings(outcome, truth)[later.states] == truth[8 * DAY :]
    assert right[:-DAY].mean() > 0.95
    assert right[-DAY:].all()


def test_a_state_that_returns_within_the_hour_is_no_stretch_of_the_calendar():
    truth = np.arange(8 * DAY) // 2 % 2
    outcome, _ = learn([sensor(np.random.default_rng(node), truth, 12) for node in range(2)], k=2)
    assert outcome.held_out == 1
    assert not any("calendar" in note for note in outcome.notes)
