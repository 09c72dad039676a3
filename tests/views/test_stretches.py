from itertools import combinations, pairwise, product

import numpy as np
import pytest
from scipy.cluster.hierarchy import cut_tree, linkage
from sklearn.metrics import adjusted_rand_score

from treevote.views.stretch_tree import cheapest_path, ward_splits
from treevote.views.stretches import PENALTY, Likeness


def without_neighbours(points, apart):
    places = np.arange(len(points))
    return points @ points.T * (np.abs(places[:, None] - places) >= apart)


@pytest.mark.parametrize("apart", [1, 2, 7])
def test_distances_and_costs_are_those_of_the_whole_matrix_without_neighbours(apart):
    random = np.random.default_rng(apart)
    points, groups = random.normal(size=(60, 3)), random.integers(4, size=20).repeat(3)
    members = np.eye(4)[groups][:, 1:] / np.bincount(groups)[1:]
    to_groups = without_neighbours(points, apart) @ members
    between = members.T @ to_groups
    own, likeness = between.diagonal(), Likeness(points, apart)
    assert likeness.distances(groups, 3) == pytest.approx(own[:, None] + own - 2 * between, abs=1e-5)
    assert likeness.costs(groups, 3) == pytest.approx(own - 2 * to_groups, abs=1e-5)


def test_a_node_says_nothing_of_a_group_in_which_it_has_no_window():
    distances = Likeness(np.array([[1.0], [1], [-1], [-1]])).distances(np.array([1, 1, 3, 3]), 3)
    assert distances[0, 2] > 0
    assert not distances[1].any()


@pytest.mark.parametrize("seed", range(5))
def test_the_changes_are_the_best_of_all_cuttings(seed):
    random = np.random.default_rng(seed)
    points = np.repeat([[2.0], [-2], [2]], [9, 12, 9], axis=0) + 0.3 * random.normal(size=(30, 1))
    likeness = Likeness(points - points.mean(), 2)
    likeness_of, penalty = without_neighbours(likeness.points, 2), PENALTY * likeness.noise()

    def gain(cuts):
        stretches = list(pairwise([0, *cuts, 30]))
        return sum(likeness_of[a:b, a:b].sum() / (b - a) - penalty if b - a > 2 else -np.inf for a, b in stretches)

    best = max((cuts for count in range(4) for cuts in combinations(range(3, 28), count)), key=gain)
    assert best
    assert likeness.changes().tolist() == [0, *best]


@pytest.mark.parametrize("seed", range(5))
def test_the_tree_is_scipys_ward_tree_of_the_windows(seed):
    random = np.random.default_rng(seed)
    means, sizes = random.normal(size=(12, 2)), random.integers(1, 9, 12)
    sides, gains = ward_splits(((means[:, None] - means) ** 2).sum(axis=2), sizes, 5)
    tree = linkage(means.repeat(sizes, axis=0), "ward")
    assert gains == pytest.approx(tree[:-5:-1, 2] ** 2 / 2)
    states = np.unique(sides, axis=1, return_inverse=True)[1].repeat(sizes)
    assert adjusted_rand_score(states, cut_tree(tree, 5).ravel()) == 1


@pytest.mark.parametrize("seed", range(5))
def test_the_path_is_the_cheapest_of_all(seed):
    costs = 2 * np.random.default_rng(seed).random((7, 3))
    best = min(
        product(range(3), repeat=7), key=lambda path: costs[range(7), path].sum() + np.count_nonzero(np.diff(path))
    )
    assert tuple(cheapest_path(costs)) == best
