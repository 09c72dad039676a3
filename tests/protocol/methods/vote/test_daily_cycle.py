import numpy as np
import pytest

from tests.made_up_logs import DAY, lasting_states, learn, meanings, sensor


@pytest.mark.parametrize("seed", range(3))
def test_states_that_recur_beat_a_door_that_stood_open_for_days(seed):
    random = np.random.default_rng(seed)
    starts, places = np.repeat(random.integers(28, 40, 8), DAY), np.arange(8 * DAY) % DAY
    truth = ((starts <= places) & (places < starts + 30)).astype(int)
    door = np.isin(np.arange(8 * DAY) // 70, [1, 2, 6, 7, 8]).astype(int)
    outcome, _ = learn([sensor(random, truth, 7), sensor(random, door, 30)], k=2, seed=seed)
    assert np.mean(meanings(outcome, truth)[outcome.labels] == truth) > 0.99


@pytest.mark.parametrize("seed", range(3))
def test_states_that_keep_no_hours_beat_the_daylight_of_one_node(seed):
    random = np.random.default_rng(seed)
    truth, daylight = lasting_states(random, 8 * DAY), np.arange(8 * DAY) % DAY // 48
    outcome, _ = learn([sensor(random, each) for each in (truth, truth, truth, daylight)], k=2, seed=seed)
    assert np.mean(meanings(outcome, truth)[outcome.labels] == truth) > 0.99
