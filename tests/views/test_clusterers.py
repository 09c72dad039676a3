import numpy as np
import pytest
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

from treevote.errors import InputError
from treevote.views.clusterers import Algorithm, cluster_features, scaled

POINTS, TRUTH = make_blobs(240, centers=[[0, 0, 0], [9, 0, 9], [0, 9, 9]], cluster_std=0.7, random_state=0)


@pytest.mark.parametrize("algorithm", Algorithm)
@pytest.mark.parametrize("n_clusters", [3, None])
def test_groups_are_found_despite_units_constant_columns_gaps_and_a_glitch(algorithm, n_clusters):
    features = np.column_stack([POINTS * [1e6, 1, 1e-6], np.full(240, 7.0), np.full(240, np.nan)])
    features[0, 2], features[1, 1] = np.nan, 1e9
    labels = cluster_features(features, algorithm, n_clusters, 0).labels
    assert adjusted_rand_score(TRUTH, labels) > 0.95


@pytest.mark.parametrize("algorithm", Algorithm)
def test_the_order_of_the_rows_changes_nothing(algorithm):
    random = np.random.default_rng(0)
    features, order = random.random((200, 2)), random.permutation(200)
    labels = cluster_features(features, algorithm, 7, 0).labels
    assert adjusted_rand_score(labels[order], cluster_features(features[order], algorithm, 7, 0).labels) == 1


def test_an_object_with_no_measurement_has_no_label():
    features = np.array([[0.0], [np.nan], [0.1], [5.0]])
    assert cluster_features(features, Algorithm.KMEANS, 2, 2**63).labels.tolist() == [1, 0, 1, 2]


def test_a_column_over_several_powers_of_ten_is_scaled_by_its_logarithm():
    np.testing.assert_allclose(scaled(np.array([[1.0], [10], [100], [1000], [10000]])).ravel(), [0, 0.25, 0.5, 0.75, 1])


@pytest.mark.parametrize(("features", "cause"), [(np.ones((9, 2)), "same measurements"), (np.eye(2), "too few for 3")])
def test_features_that_cannot_be_clustered_are_refused(features, cause):
    with pytest.raises(InputError, match=cause):
        cluster_features(features, Algorithm.KMEANS, 3, 0)
