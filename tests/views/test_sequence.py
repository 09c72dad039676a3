import numpy as np

from treevote.views.sequence import likeliest_path


def noisy_costs(truth):
    """Evidence that by itself is wrong about one window in six."""
    evidence = np.random.default_rng(0).normal(2 * truth - 1, 1)
    return np.array([2 * evidence, 0 * evidence]), np.repeat([[0], [1]], len(truth), axis=1)


def test_lasting_states_mend_doubtful_windows():
    truth = np.arange(4_000) // 50 % 2
    costs, states = noisy_costs(truth)
    assert np.mean(likeliest_path(costs, states, 2) != truth) < 0.6 * np.mean(costs.argmin(axis=0) != truth)


def test_states_in_no_order_are_left_alone():
    costs, states = noisy_costs(np.random.default_rng(1).integers(0, 2, 4_000))
    assert np.mean(likeliest_path(costs, states, 2) != costs.argmin(axis=0)) < 0.02
