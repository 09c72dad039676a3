from contextlib import suppress

import numpy as np
import pytest
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

import treevote
from treevote.errors import InputError
from treevote.protocol.job import SnapshotRequest
from treevote.views import holding_of
from treevote.views.clusterers import Algorithm
from treevote.views.features import Features

POINTS, TRUTH = make_blobs(240, centers=[[0, 0, 0], [9, 0, 9], [0, 9, 9]], cluster_std=0.7, random_state=0)


def held(values, algorithm, k, seed=0):
    return holding_of(Features.of_array(values), algorithm, None, SnapshotRequest(k, seed))


@pytest.mark.parametrize("algorithm", Algorithm)
@pytest.mark.parametrize("n_clusters", [3, None])
def test_groups_are_found_despite_units_constant_columns_gaps_and_a_glitch(algorithm, n_clusters):
    features = np.column_stack([POINTS * [1e6, 1, 1e-6], np.full(240, 7.0), np.full(240, np.nan)])
    features[0, 2], features[1, 1] = np.nan, 1e9
    assert adjusted_rand_score(TRUTH, held(features, algorithm, n_clusters).clustering.labels) > 0.95


@pytest.mark.parametrize("algorithm", Algorithm)
def test_the_order_of_the_rows_changes_nothing(algorithm):
    random = np.random.default_rng(0)
    features, order = random.random((200, 2)), random.permutation(200)
    one, other = held(features, algorithm, 7), held(features[order], algorithm, 7)
    for first, second in zip((one.clustering, *one.others), (other.clustering, *other.others), strict=True):
        assert adjusted_rand_score(first.labels[order], second.labels) == 1


@pytest.mark.parametrize("algorithm", ["auto", "kmeans"])
def test_an_object_with_no_measurement_has_no_label(algorithm):
    holding = held(np.array([[0.0], [np.nan], [0.1], [5.0]]), algorithm, 2, -(2**63))
    assert holding.clustering.labels.tolist() == [1, 0, 1, 2]
    assert all(each.labels[1] == 0 for each in holding.others)


@pytest.mark.parametrize(
    ("features", "cause"),
    [(np.ones((9, 2)), "same measurements"), (np.eye(2), "too few for 3"), (np.diag([1, 2, np.inf]), "infinite")],
)
def test_features_that_cannot_be_clustered_are_refused(features, cause):
    with pytest.raises(InputError, match=cause):
        held(features, "auto", 3)


def test_a_column_that_varies_only_outside_the_sample_still_counts():
    values = np.zeros((60_000, 1))
    values[:2] = 1
    assert np.bincount(held(values, "auto", 2).clustering.labels).tolist() == [0, 2, 59_998]


@pytest.mark.parametrize("seed", range(12))
def test_tiny_and_tied_tables_end_in_clusters_or_a_refusal(seed):
    random = np.random.default_rng(seed)
    values = random.integers(0, 3, (random.integers(2, 14), random.choice([1, 2, 25]))) * (1 + 1e-7 * (seed % 2))
    values = values * (random.random(values.shape) < 0.5) + (seed % 3 == 0) * 1e-9 * random.random(values.shape)
    for k in (None, 1, 2, 3):
        with suppress(InputError):
            result = treevote.cluster(values, k)
            assert len(set(result.labels)) == (k or result.k)
