import numpy as np
from sklearn.cluster import KMeans

from treevote.numerics.k_means import k_means, nearest


def test_k_means_is_as_tight_as_scikit_learns():
    points = np.random.default_rng(0).random((600, 3))
    centres = k_means(points, 8, np.random.default_rng(0), 10)
    error = ((points - centres[nearest(points, centres)]) ** 2).sum()
    assert error < 1.02 * KMeans(8, n_init=10, random_state=0).fit(points).inertia_


def test_there_are_no_more_centres_than_distinct_points():
    points = np.repeat(np.eye(3, dtype=np.float32), 40, axis=0)
    assert sorted(k_means(points, 7, np.random.default_rng(0)).tolist()) == sorted(np.eye(3).tolist())
