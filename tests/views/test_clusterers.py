import numpy as np
import pytest
from sklearn.cluster import KMeans
from sklearn.datasets import make_blobs, make_circles
from sklearn.metrics import adjusted_rand_score

from treevote.errors import InputError
from treevote.numerics.k_means import k_means, nearest
from treevote.numerics.subspace import leading_axes
from treevote.protocol.job import SnapshotRequest
from treevote.views import holding_of
from treevote.views.clusterers import Algorithm
from treevote.views.features import Features
from treevote.views.scaling import Scaler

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


def test_a_column_over_several_powers_of_ten_is_scaled_by_its_logarithm():
    values = np.array([[1.0], [10], [100], [1000], [10000]])
    np.testing.assert_allclose(
        Scaler.fit(Features.of_array(values)).scaled(values).ravel(), [0, 0.25, 0.5, 0.75, 1], atol=1e-3
    )


@pytest.mark.parametrize(
    ("features", "cause"),
    [(np.ones((9, 2)), "same measurements"), (np.eye(2), "too few for 3"), (np.diag([1, 2, np.inf]), "infinite")],
)
def test_features_that_cannot_be_clustered_are_refused(features, cause):
    with pytest.raises(InputError, match=cause):
        held(features, "auto", 3)


def test_the_spectral_clustering_follows_rings_even_for_objects_outside_its_sample():
    points, truth = make_circles(4_000, noise=0.03, factor=0.4, random_state=0)
    assert adjusted_rand_score(truth, held(points, "auto", 2).clustering.labels) == 1


def test_a_column_that_varies_only_outside_the_sample_still_counts():
    values = np.zeros((60_000, 1))
    values[:2] = 1
    assert np.bincount(held(values, "auto", 2).clustering.labels).tolist() == [0, 2, 59_998]


def test_k_means_is_as_tight_as_scikit_learns():
    points = np.random.default_rng(0).random((600, 3))
    centres = k_means(points, 8, np.random.default_rng(0), 10)
    error = ((points - centres[nearest(points, centres)]) ** 2).sum()
    assert error < 1.02 * KMeans(8, n_init=10, random_state=0).fit(points).inertia_


@pytest.mark.parametrize("n_columns", [30, 1_500])
def test_leading_axes_are_those_of_the_singular_value_decomposition(n_columns):
    random = np.random.default_rng(0)
    matrix = random.standard_normal((80, 5)) @ random.standard_normal((5, n_columns)) + random.random((80, n_columns))
    (axes, values), (_, true_values, true_axes) = leading_axes(matrix, 4), np.linalg.svd(matrix, full_matrices=False)
    np.testing.assert_allclose(values, true_values[:4])
    np.testing.assert_allclose(np.abs(true_axes[:4] @ axes), np.eye(4), atol=1e-5)
