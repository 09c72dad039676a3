"""The claims of Ding, Su and Xu (MobiHoc 2016), each against brute force on tiny cases."""

import itertools
import sys

import numpy as np
import pytest
from scipy.spatial.distance import pdist

from treevote.ensemble.clustering import canonical
from treevote.ensemble.holdings import Ensemble
from treevote.ensemble.matching import contingency, table_distance
from treevote.ensemble.randomness import random_bytes
from treevote.errors import InputError
from treevote.protocol.job import Options
from treevote.protocol.methods.projected import default_dimensions, project
from treevote.protocol.run import run_ensemble
from treevote.simulation.synthetic import benchmark_ensemble

K = 3
ORDERS = [list(order) for order in itertools.permutations(range(K))]
seeds = pytest.mark.parametrize("seed", range(8))


def distance(first, second):
    return table_distance(contingency(first, second))


def tiny(seed, n_nodes=4, n_objects=9):
    return np.random.default_rng(seed).integers(K, size=(n_nodes, n_objects))


def points(labels):
    """One 0/1 row per cluster."""
    return np.eye(K)[labels].T


def soft_cost(labels, centres):
    return min(np.square(points(labels)[order] - centres).sum() for order in ORDERS)


def run(rows, method="geometric", **options):
    ensemble = Ensemble([f"n{node}" for node in range(len(rows))], [canonical(row, None) for row in rows])
    return run_ensemble(ensemble, Options(k=K, method=method, **options))


@seeds
def test_definition_2_is_the_cheapest_matching_of_symmetric_differences(seed):
    first, second = ([set(np.flatnonzero(row == cluster)) for cluster in range(K)] for row in tiny(seed, 2))
    cheapest = min(sum(len(first[a] ^ second[b]) for a, b in enumerate(order)) for order in ORDERS)
    assert distance(*(canonical(row, None) for row in tiny(seed, 2))) == cheapest


@seeds
def test_remark_1_the_distance_is_twice_the_misassigned_objects(seed):
    first, second = tiny(seed, 2)
    misassigned = min((np.array(order)[first] != second).sum() for order in ORDERS)
    assert distance(canonical(first, None), canonical(second, None)) == 2 * misassigned


@seeds
def test_lemma_1_the_distance_is_a_squared_euclidean_one(seed):
    first, second = tiny(seed, 2)
    assert distance(canonical(first, None), canonical(second, None)) == soft_cost(first, points(second))


@seeds
def test_lemma_2_memberships_are_non_negative_and_sum_to_one(seed):
    memberships = run(tiny(seed, 5, 30)).memberships()
    assert memberships.min() >= 0
    assert memberships.sum(axis=1) == pytest.approx(np.ones(30))


@seeds
def test_lemma_6_pairwise_distances_bound_the_soft_objective(seed):
    rows = tiny(seed)
    for orders in itertools.islice(itertools.product(ORDERS, repeat=len(rows)), 0, None, 97):
        matched = np.array([points(row)[order] for row, order in zip(rows, orders, strict=True)])
        spread = np.square(matched - matched.mean(axis=0)).sum()
        assert np.square(matched[:, None] - matched).sum() == pytest.approx(2 * len(rows) * spread)
        clusterings = [canonical(row, None) for row in rows]
        assert sum(distance(a, b) for a in clusterings for b in clusterings) <= 2 * len(rows) * spread + 1e-9


@seeds
def test_lemma_4_at_least_half_the_nodes_are_6_approximations(seed):
    rows = tiny(seed)
    rows[1:3] = np.where(tiny(seed + 100, 2) > 0, rows[0], rows[1:3])
    optimum = min(
        np.square(matched - matched.mean(axis=0)).sum()
        for orders in itertools.product(ORDERS, repeat=len(rows) - 1)
        for matched in [np.array([points(row)[o] for row, o in zip(rows, [ORDERS[0], *orders], strict=True)])]
    )
    clusterings = [canonical(row, None) for row in rows]
    costs = [sum(distance(node, other) for other in clusterings) for node in clusterings]
    assert np.median(costs) <= 6 * optimum
    assert min(costs) >= optimum


def test_the_soft_objective_never_rises(monkeypatch):
    n_falls = 0
    for seed in range(6):
        rows, objectives = tiny(seed, 40, 15), []
        for n_rounds in range(1, 6):
            monkeypatch.setattr(sys.modules["treevote.protocol.methods.geometric"], "MAX_ROUNDS", n_rounds)
            centres = run(rows).memberships().T
            objectives.append(sum(soft_cost(row, centres) for row in rows))
        assert (np.diff(objectives) <= 1e-9).all()
        n_falls += objectives[-1] < objectives[0] - 1e-9
    assert n_falls > 0


def test_the_projection_is_a_product_with_the_shared_matrix_of_signs():
    labels = np.random.default_rng(0).integers(K, size=100)
    bits = np.unpackbits(np.frombuffer(random_bytes(5, "projection/0", 8 * 7 * 2), np.uint8)).reshape(7, 128)
    clustering = canonical(labels, None)
    assert np.array_equal(project(clustering, 5, 7), points(clustering.labels - 1) @ (2.0 * bits[:, :100].T - 1))


def test_section_5_counts_dimensions_with_logarithms_to_base_2():
    assert default_dimensions(8, 128) == 445  # 4 / 0.09 · 10


def test_section_4_3_the_projection_keeps_distances_within_its_epsilon():
    ensemble, _ = benchmark_ensemble(40_000, 2, 10, 0.3, 0)
    first, second = ensemble.clusterings
    dimensions = default_dimensions(10, 2, factor=8)
    images = np.square(project(first, 0, dimensions)[:, None] - project(second, 0, dimensions)).sum(axis=2)
    true = np.array([[((first.labels == a) ^ (second.labels == b)).sum() for b in range(1, 10)] for a in range(1, 10)])
    assert np.abs(images / dimensions / true - 1).max() < 0.3


@pytest.mark.parametrize("method", ["geometric", "projected"])
def test_the_papers_methods_refuse_a_k_below_a_nodes_own(method):
    ensemble, _ = benchmark_ensemble(200, 3, 10, 0.2, 0)
    with pytest.raises(InputError, match="cannot make fewer clusters than a node has"):
        run_ensemble(ensemble, Options(k=5, method=method))


def spreads(images):
    """The soft objective of every way to match the nodes' points, shape (n_nodes, K, dimensions), to the first's."""
    orders = np.array([(ORDERS[0], *rest) for rest in itertools.product(ORDERS, repeat=len(images) - 1)])
    matched = images[np.arange(len(images))[:, None], orders]
    return np.square(matched - matched.mean(axis=1, keepdims=True)).sum(axis=(1, 2, 3))


def projected_case(seed, dimensions):
    """Five nodes, some far noisier than others; their points and images; and the ((1 + ε) / (1 − ε))² of these."""
    random = np.random.default_rng(seed)
    is_noise = random.random((5, 60)) < random.choice([0.05, 0.3, 1], (5, 1))
    nodes = [canonical(row, None) for row in np.where(is_noise, tiny(seed + 100, 5, 60), np.arange(60) % K)]
    true = np.array([points(node.labels - 1) for node in nodes])
    images = np.array([project(node, seed, dimensions) for node in nodes]) / np.sqrt(dimensions)
    before, after = (pdist(each.reshape(5 * K, -1), "sqeuclidean") for each in (true, images))
    epsilon = np.abs(after[before > 0] / before[before > 0] - 1).max()
    assert epsilon < 0.5
    return [node.labels - 1 for node in nodes], true, images, ((1 + epsilon) / (1 - epsilon)) ** 2


@seeds
def test_lemma_5_every_solution_keeps_its_ratio_through_the_projection_but_for_the_stretch(seed):
    _, true, images, stretch = projected_case(seed, 4_000)
    before, after = spreads(true), spreads(images)
    assert stretch < 1.5
    assert (before / before.min() <= stretch * after / after.min()).all()


@pytest.mark.parametrize("method", ["geometric", "projected"])
def test_theorem_4_and_algorithm_1_are_within_their_ratios_of_the_best_soft_objective(method):
    ratios = []
    for seed in range(20):
        rows, true, _, stretch = projected_case(seed, default_dimensions(K, 5, factor=8))
        outcome = run(rows, method, seed=seed, dimensions=default_dimensions(K, 5, factor=8))
        ratios.append(sum(soft_cost(row, outcome.memberships().T) for row in rows) / spreads(true).min())
        assert 1 - 1e-6 <= ratios[-1] <= 6 * (stretch if method == "projected" else 1)
    # The theorems allow far more than a sound method needs.
    assert np.mean(ratios) < 1.02
