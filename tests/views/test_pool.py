"""A node's first clustering, which is the result for one table."""

import numpy as np
import pytest
from sklearn.datasets import make_circles, make_moons
from sklearn.metrics import adjusted_rand_score

from benchmarks.one_table import separated_blobs, spirals
from treevote.protocol.job import SnapshotRequest
from treevote.views import holding_of
from treevote.views.features import Features
from treevote.views.merit import merits


def best(values, k=None):
    return holding_of(Features.of_array(values), "auto", None, SnapshotRequest(k)).clustering.labels


@pytest.mark.parametrize("seed", range(3))
def test_shapes_are_followed(seed):
    for points, truth in (make_moons(300, noise=0.05, random_state=seed), spirals(np.random.default_rng(seed), 400)):
        assert adjusted_rand_score(truth, best(points, 2)) == 1


def test_objects_outside_the_sample_follow_their_ring():
    points, truth = make_circles(4_000, noise=0.03, factor=0.4, random_state=0)
    assert adjusted_rand_score(truth, best(points, 2)) == 1


def test_a_cluster_too_rare_for_the_sample_is_found():
    points, truth = separated_blobs(np.random.default_rng(0), np.array([20_000, 20_000, 50]), 2)
    points[truth == 2] += 60
    assert adjusted_rand_score(truth, best(points, 3)) == 1


def test_overlapping_gaussians_are_cut_near_where_they_meet():
    random, truth, losses = np.random.default_rng(0), np.arange(300) % 2, []
    for _ in range(5):
        points = random.standard_normal((300, 2)) + 2 * truth[:, None]
        losses.append(adjusted_rand_score(truth, points.sum(axis=1) > 2) - adjusted_rand_score(truth, best(points, 2)))
    assert np.mean(losses) < 0.1


@pytest.mark.parametrize(("k", "n_features"), [(2, 20), (5, 2), (13, 5), (5, 60)])
def test_separated_blobs_give_their_count(k, n_features):
    random = np.random.default_rng(k)
    points, truth = separated_blobs(random, random.integers(20, 40, k), n_features)
    assert adjusted_rand_score(truth, best(points)) == 1


@pytest.mark.parametrize("sizes", [(100, 100), (320, 40, 40), (40,) * 7])
def test_blobs_in_a_row_are_not_cut_across(sizes):
    truth = np.repeat(np.arange(len(sizes)), sizes)
    points = np.random.default_rng(0).standard_normal((len(truth), 2)) + np.outer(truth, [15, 0])
    assert adjusted_rand_score(truth, best(points)) == 1


def test_a_few_distinct_values_are_that_many_clusters():
    truth = np.arange(90) % 3
    assert adjusted_rand_score(truth, best(np.array([0.0, 1, 5])[truth, None])) == 1


def test_a_cut_through_a_gap_has_more_merit_than_one_through_a_lump():
    """Both solutions also split each side at random, so that they leak alike."""
    random, rows = np.random.default_rng(0), np.arange(600)
    points = random.standard_normal((600, 2)) + np.outer(rows % 2, [12, 0])
    gap, lump = merits(points, [2 * side + rows // 300 for side in (rows % 2, points[:, 1] > 0)])[0]
    assert gap > lump + 0.2


@pytest.mark.parametrize("n_clusters", [40, 70])
def test_more_than_thirty_clusters_are_found_where_all_stand_apart(n_clusters):
    truth = np.arange(n_clusters).repeat(25)
    points = 10 * np.column_stack(np.divmod(truth, 8)) + np.random.default_rng(0).normal(0, 0.3, (len(truth), 2))
    assert adjusted_rand_score(truth, best(points)) == 1


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("side", [1, -1])
def test_a_far_cluster_as_rare_as_glitches_is_found(side, seed):
    truth = np.r_[np.arange(40_000) % 2, np.full(20, 2)]
    points = np.array([[0, 0], [10, 0], [5, 30 * side]])[truth] + np.random.default_rng(seed).normal(size=(40_020, 2))
    assert adjusted_rand_score(truth, best(points, 3)) > 0.999
