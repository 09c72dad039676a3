import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from sklearn.metrics import adjusted_rand_score

from treevote import cluster


def states_in_turn(random, n_windows, n_states, lasting):
    """Each window's state. Every state comes several times, and stays about `lasting` windows."""
    visits = np.cumsum(random.integers(1, n_states, n_windows)) % n_states
    visits[: 2 * n_states] = np.arange(2 * n_states) % n_states
    return visits.repeat(random.integers(lasting // 2 + 1, lasting * 3 // 2 + 1, n_windows))[:n_windows]


def log_of(values, step="5min"):
    times = pd.date_range("2026-01-01", periods=len(values) + 1, freq=step, tz="UTC")
    values = np.reshape(values, (len(values), -1))
    return pd.DataFrame(np.vstack([values, values[-1:]])).add_prefix("signal_").assign(timestamp=times)


def hums(random, states, n_rows):
    """Noise of one mean and spread, at a pitch that tells the state."""
    noise = random.normal(size=len(states) * n_rows)
    pitches = np.array([lfilter([1], [1, -1.7 * np.cos(angle), 0.72], noise) for angle in (0.5, 1.4, 2.5)])
    return (pitches / pitches.std(axis=1, keepdims=True))[states.repeat(n_rows), np.arange(len(noise))]


def agreement(result, states):
    return adjusted_rand_score(states, result.labels[: len(states)])


@pytest.mark.parametrize(("seed", "n_nodes", "k", "lasting"), [(0, 1, None, 30), (1, 2, None, 16), (2, 1, 3, 30)])
def test_states_that_differ_only_in_shape_are_found_and_labelled_later(seed, n_nodes, k, lasting):
    random = np.random.default_rng(seed)
    learnt, later = (states_in_turn(random, 300, 3, lasting) for _ in range(2))
    logs = [[log_of(hums(random, states, 25), "20ms") for _ in range(n_nodes)] for states in (learnt, later)]
    result = cluster(logs[0], k, window="auto")
    assert result.k == 3
    assert agreement(result, learnt) > 0.9
    both = np.r_[result.labels[:300], result.predict(logs[1])[:300]]
    assert adjusted_rand_score(np.r_[learnt, later], both) > 0.8


@pytest.mark.parametrize("seed", range(2))
def test_states_too_faint_for_single_windows_are_found_as_stretches(seed):
    random = np.random.default_rng(seed)
    states = states_in_turn(random, 700, 3, 60)
    result = cluster([log_of(1.8 * (states == n) + random.normal(size=700)) for n in range(3)], window="5min")
    assert result.k == 3
    assert agreement(result, states) > 0.9


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("lasting", [1, 4])
def test_brief_clear_states_are_kept(lasting, seed):
    random = np.random.default_rng(seed)
    states = states_in_turn(random, 300, 3, lasting)
    result = cluster([log_of(12 * states + random.normal(size=300)) for _ in range(2)], window="5min")
    assert agreement(result, states) == 1


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("slope", [0, 0.03])
def test_noise_and_drift_are_one_state(slope, seed):
    random = np.random.default_rng(seed)
    result = cluster([log_of(slope * np.arange(400) + random.normal(size=400)) for _ in "ab"], window="5min")
    assert result.k == 1
    assert not result.structure
    assert any("one state" in note for note in result.notes)


def test_drifting_sensors_do_not_outvote_one_that_shows_the_states():
    random = np.random.default_rng(0)
    states = states_in_turn(random, 600, 2, 30)
    drifts = [log_of(np.sin(np.arange(600) / 40 + n / 3) + 0.01 * random.normal(size=600)) for n in range(3)]
    assert agreement(cluster([log_of(5 * states + random.normal(size=600)), *drifts], window="5min"), states) > 0.95


def test_a_small_clear_state_counts_beside_a_large_one():
    random = np.random.default_rng(0)
    states = states_in_turn(random, 600, 3, 50)
    readings = np.array([0, 10, 60])[states] + 0.5 * random.normal(size=600) - 100
    assert agreement(cluster(log_of(readings), window="5min"), states) == 1


def test_a_node_that_falls_silent_makes_no_state():
    random = np.random.default_rng(0)
    states = states_in_turn(random, 600, 2, 30)
    logs = [log_of(4 * states + random.normal(size=600)) for _ in range(3)]
    result = cluster([logs[0], logs[1][:300], logs[2][:300]], window="5min")
    assert result.k == 2
    assert agreement(result, states) > 0.95


def test_the_heavier_node_decides_the_states():
    random = np.random.default_rng(0)
    both = [states_in_turn(random, 500, 2, 40) for _ in range(2)]
    logs = [log_of(3 * states + random.normal(size=500)) for states in both]
    for states, weights in zip(both, ([20, 1], [1, 20]), strict=True):
        assert agreement(cluster(logs, window="5min", weights=weights), states) > 0.9


def test_a_fleet_chooses_the_window_and_the_states_that_one_process_does(treevote, tmp_path):
    random = np.random.default_rng(0)
    states = states_in_turn(random, 200, 3, 25)
    logs = [log_of(hums(random, states, 25), "20ms"), log_of(hums(random, states, 25), "20ms")]
    for name, log in zip("abc", [*logs, log_of(random.normal(size=100), "1s")], strict=True):
        log.to_csv(tmp_path / f"{name}.csv", index=False)
    for command in ("cluster", "simulate"):
        ran = treevote(command, "a.csv", "b.csv", "c.csv", "--window", "auto", "--out", f"{command}.out.csv")
        assert ran.status == 0, ran.err
    found = pd.read_csv(tmp_path / "cluster.out.csv")
    assert found.equals(pd.read_csv(tmp_path / "simulate.out.csv"))
    assert adjusted_rand_score(states, found["cluster"]) > 0.85


@pytest.mark.slow
def test_more_than_eight_states_are_found_where_all_are_plain_and_never_in_a_random_walk():
    n_right = 0
    for random in map(np.random.default_rng, range(12)):
        states = states_in_turn(random, 900, 12, 24)
        values = np.column_stack([states, states * 5 % 12]) + random.normal(0, 0.03, (900, 2))
        n_right += agreement(cluster(log_of(values), window="5min"), states) > 0.99
    assert n_right >= 9
    for random in map(np.random.default_rng, range(20, 28)):
        assert cluster(log_of(random.normal(size=(900, 2)).cumsum(axis=0)), window="5min").k <= 8


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("lasting", [2, 8])
def test_a_brief_plain_step_is_a_state_beside_a_far_larger_slow_one(lasting, seed):
    is_brief, is_high = np.arange(800) % 50 < lasting, np.arange(800) // 200 % 2
    values = is_brief + 3 * is_high + np.random.default_rng(seed).normal(0, 0.04, 800)
    assert agreement(cluster(log_of(values), window="5min"), is_brief + 2 * is_high) == 1
