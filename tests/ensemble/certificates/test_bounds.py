from itertools import permutations, product

import numpy as np
import pytest
from scipy.optimize import linprog

from tests.ensemble.by_hand import clustering
from treevote.ensemble.certificates.bounds import linear_program_bound, minority_bound, variance_bound
from treevote.ensemble.coassociation import pair_votes
from treevote.ensemble.coassociation.patterns import Patterns
from treevote.ensemble.distances.metrics import METRICS
from treevote.ensemble.distances.pairwise import distance_matrix


def distances(metric, seed, n_nodes=9):
    generator = np.random.default_rng(seed)
    truth = generator.integers(1, 5, 60)
    noisy = generator.random((n_nodes, 60)) < generator.random((n_nodes, 1))
    labels = np.where(noisy, generator.integers(1, 6, noisy.shape), truth)
    return distance_matrix([clustering(row) for row in labels], METRICS[metric])


def full_program(matrix, weights, epsilon=0):
    """The slides' program, with all three kinds of constraint."""
    unit, rows, limits = np.eye(len(matrix)), [], []
    for i, j in permutations(range(len(matrix)), 2):
        rows += [-unit[i] - unit[j], unit[j] / (1 + epsilon) - unit[i]]
        limits += [-matrix[i, j] / (1 + epsilon), matrix[i, j]]
    return linprog(weights, rows, limits).fun


@pytest.mark.parametrize(("metric", "seed"), list(product(METRICS, range(4))))
def test_the_assignment_shortcut_equals_the_slides_full_program(metric, seed):
    matrix = distances(metric, seed)
    assert float(linear_program_bound(matrix, np.ones(9))) == pytest.approx(full_program(matrix, np.ones(9)))


@pytest.mark.parametrize(("metric", "epsilon"), list(product(METRICS, [0, 0.3, 1])))
def test_the_weighted_and_quasi_metric_bounds_equal_the_slides_full_program(metric, epsilon):
    matrix, weights = distances(metric, 0) ** (1 + epsilon), np.random.default_rng(0).lognormal(0, 2, 9)
    bound = float(linear_program_bound(matrix, weights, epsilon))
    assert bound == pytest.approx(full_program(matrix, weights, epsilon))


@pytest.mark.parametrize("seed", range(4))
def test_the_variance_bound_is_the_closed_form_when_no_label_is_missing(seed):
    matrix, n, m, k = distances("matching", seed), 60, 9, 5
    mean_square = 1 - matrix.sum() / 2 / m / (n * m)
    top_share = 1 / k + np.sqrt((k - 1) / k * (mean_square - 1 / k))
    bound = variance_bound(matrix, np.ones(m), np.array([m]), np.array([n]), k)
    assert float(bound) == pytest.approx(2 * n * m * (1 - top_share))


@pytest.mark.parametrize("weights", [[1] * 5, [3, 1, 1, 255, 2], [0.1, 0.7, 0.1, 1e-3, 2.5], [1] * 600])
def test_the_minority_bound_charges_each_pair_its_lighter_side(weights, monkeypatch):
    monkeypatch.setattr(pair_votes, "_TILE_COLUMNS", 13)
    labels = np.random.default_rng(0).choice(3, (len(weights), 90), p=[0.1, 0.8, 0.1])
    voted = (labels[:, :, None] > 0) & (labels[:, None] > 0)
    same = labels[:, :, None] == labels[:, None]
    expected = np.minimum(np.tensordot(weights, voted & same, 1), np.tensordot(weights, voted & ~same, 1)).sum()
    bound = minority_bound(Patterns.of([clustering(row) for row in labels]), np.array(weights, float))
    assert float(bound) == pytest.approx(expected)


@pytest.mark.parametrize("noise", [0.05, 0.3, 0.9])
@pytest.mark.parametrize("share", [0, 0.01, 1e9])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_bounding_whole_clusters_gives_up_no_more_than_it_is_allowed(noise, share, is_weighted):
    generator = np.random.default_rng(0)
    truth = generator.integers(1, 5, 300)
    labels = np.where(generator.random((12, 300)) < noise, generator.integers(1, 5, (12, 300)), truth)
    labels[:4] = np.minimum(labels[:4], 3)
    patterns = Patterns.of([clustering(row) for row in labels])
    weights = generator.uniform(0.1, 2, 12) if is_weighted else np.ones(12)
    exact = float(minority_bound(patterns, weights))
    quick = float(minority_bound(patterns, weights, truth[patterns.first_object] - 1, share * exact))
    assert exact * (1 - share - 1e-8) <= quick <= exact * (1 + 1e-12)
    assert share < 1 or quick < exact * (1 - 1e-6)
