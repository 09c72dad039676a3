import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from sklearn.metrics import adjusted_rand_score

from treevote.numerics.spanning_tree import SpanningTree


def test_with_no_weight_on_runts_it_is_single_link():
    points = np.random.default_rng(0).random((150, 3))
    expected = fcluster(linkage(points, "single"), 9, "maxclust")
    assert adjusted_rand_score(expected, SpanningTree.of(points).cut(9, 0)) == 1


def test_a_stray_point_does_not_take_a_cluster():
    points = np.r_[np.arange(30), np.arange(30) + 33, 80.0][:, None]
    assert SpanningTree.of(points).cut(2, 1).tolist() == [0] * 30 + [1] * 31
