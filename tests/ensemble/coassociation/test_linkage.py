import numpy as np
import pytest
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import pdist, squareform
from sklearn.metrics import adjusted_rand_score

from treevote.ensemble.coassociation.linkage import average_link


@pytest.mark.parametrize("k", [1, 2, 7, 30, 60])
def test_counted_rows_link_as_scipy_links_their_copies(k):
    generator = np.random.default_rng(k)
    points, counts = generator.random((60, 3)), generator.integers(1, 9, 60)
    expected = fcluster(linkage(points.repeat(counts, axis=0), "average"), k, "maxclust")
    assert adjusted_rand_score(expected, average_link(-squareform(pdist(points)), counts, k).repeat(counts)) == 1


def test_ties_still_give_exactly_k_clusters():
    assert len(set(average_link(np.full((20, 20), 0.1, np.float32), np.arange(1, 21), 6))) == 6


@pytest.mark.parametrize("seed", range(20))
def test_ties_that_rounding_made_asymmetric_link_as_exact_ones_do(seed):
    generator = np.random.default_rng(seed)
    groups = generator.permutation(np.arange(40) % 4)
    similarity = np.where(groups[:, None] == groups, 0.7, 0.1) + generator.normal(0, 1e-7, (40, 40))
    assert adjusted_rand_score(groups, average_link(similarity.astype(np.float32), np.ones(40), 4)) == 1
