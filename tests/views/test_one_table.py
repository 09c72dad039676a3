import numpy as np
import pytest

from benchmarks.one_table import separated_blobs
from treevote.ensemble.clustering import Clustering
from treevote.views.features import Features
from treevote.views.one_table import choose, has_structure, pair_shares, view_alone

pytestmark = pytest.mark.slow


def view_of(values):
    return view_alone(Features.of_array(values), None, 0)[0]


@pytest.mark.parametrize(("k", "n_features"), [(2, 20), (5, 2), (10, 5), (13, 5), (5, 60)])
def test_separated_blobs_give_their_count(k, n_features):
    random = np.random.default_rng(k)
    choice = choose(view_of(separated_blobs(random, random.integers(20, 40, k), n_features)[0]), None, random)
    assert (choice.k, choice.structure) == (k, True)
    assert choice.stabilities[k] > 0.95


@pytest.mark.parametrize("kind", ["standard_normal", "random"])
@pytest.mark.parametrize(("n_features", "is_mixed"), [(1, False), (3, False), (3, True), (30, False)])
def test_noise_has_no_structure(kind, n_features, is_mixed):
    random = np.random.default_rng(n_features)
    noise = getattr(random, kind)((200, n_features))
    assert not has_structure(view_of(noise @ random.standard_normal((3, 3)) if is_mixed else noise), random)


def test_clusters_that_overlap_are_structure_though_a_box_would_cut_tighter():
    random = np.random.default_rng(0)
    assert has_structure(view_of(random.standard_normal((1_000, 5)) + 1.4 * (np.arange(1_000) % 2)[:, None]), random)


def test_pair_shares_are_the_consensus_matrix_by_blocks():
    random = np.random.default_rng(0)
    every, labels = random.integers(0, 4, (5, 30)), np.arange(30) % 3 + 1
    seen = ((every[:, :, None] > 0) & (every[:, None] > 0)) * ~np.eye(30, dtype=bool)
    joined = (every[:, :, None] == every[:, None]) & seen
    members = np.eye(3)[labels - 1]
    expected = (members.T @ joined.sum(axis=0) @ members) / (members.T @ seen.sum(axis=0) @ members)
    np.testing.assert_allclose(pair_shares([Clustering(each, 3) for each in every], labels, 3), expected)


@pytest.mark.parametrize("sizes", [(100, 100), (70, 70, 70), (320, 40, 40), (40,) * 7])
def test_blobs_in_a_row_are_not_cut_across(sizes):
    random = np.random.default_rng(0)
    points = random.standard_normal((sum(sizes), 2)) + np.outer(np.repeat(np.arange(len(sizes)), sizes), [15, 0])
    assert choose(view_of(points), None, random).k == len(sizes)
