import numpy as np
import pytest
from scipy.stats import entropy
from sklearn.metrics import mutual_info_score, pair_confusion_matrix

from tests.ensemble.by_hand import clustering, distance
from treevote.choices import METRIC_NAMES
from treevote.ensemble.distances.metrics import METRICS
from treevote.ensemble.distances.pairwise import distance_matrix, distances_to, overlap_matrix

FIRST = [1, 1, 1, 1, 1, 2, 2, 2, 2, 3, 3, 3]
SECOND = [1, 1, 1, 2, 2, 1, 1, 1, 3, 3, 4, 4]


def measured(metric, first, second):
    return distances_to(clustering(first), [clustering(second)], METRICS[metric])[0]


@pytest.mark.parametrize(
    ("metric", "from_clue"),
    [
        ("matching", 10),  # cl_dissimilarity(method = "manhattan"), clue 0.3-64
        ("vi", 12 * 1.08909323857379),  # "VI", which is per object
        ("mirkin", 2 * 21),  # "symdiff", which counts unordered pairs
        ("van-dongen", 12 * (2 - 2 / 3 - 2 / 3)),  # cl_agreement(method = "purity"), taken both ways
    ],
)
def test_metrics_agree_with_r_clue(metric, from_clue):
    assert measured(metric, FIRST, SECOND) == pytest.approx(from_clue)


@pytest.mark.parametrize("seed", range(3))
def test_metrics_agree_with_scikit_learn(seed):
    first, second = np.random.default_rng(seed).integers(1, [[8], [300]], (2, 100_000))
    entropies = entropy(np.bincount(first)) + entropy(np.bincount(second))
    assert measured("vi", first, second) == pytest.approx(100_000 * (entropies - 2 * mutual_info_score(first, second)))
    pairs = pair_confusion_matrix(first, second)
    assert measured("mirkin", first, second) == pairs[0, 1] + pairs[1, 0]


@pytest.mark.parametrize("metric", METRICS)
def test_all_pairs_of_distances_are_those_of_the_definition(metric):
    generator = np.random.default_rng(0)
    nodes = [tuple(generator.integers(node % 2, 2 + node % 5, 40).tolist()) for node in range(13)]
    matrix = distance_matrix([clustering(node) for node in nodes], METRICS[metric])
    assert matrix == pytest.approx(np.array([[distance(metric, a, b) for b in nodes] for a in nodes]))


@pytest.mark.parametrize("metric", METRICS)
def test_nodes_with_hundreds_of_clusters_are_measured_like_the_rest(metric):
    generator = np.random.default_rng(0)
    nodes = [clustering(generator.integers(0, size + 1, 5000)) for size in (3, 4, 255, 2, 600, 256, 9, 5, 500, 3)]
    one_by_one = [[distances_to(a, [b], METRICS[metric])[0] for b in nodes] for a in nodes]
    assert distance_matrix(nodes, METRICS[metric]) == pytest.approx(np.array(one_by_one))


def test_overlaps_are_the_inner_products_of_the_clusters():
    generator = np.random.default_rng(0)
    nodes = [clustering(generator.integers(0, size + 1, 500)) for size in (3, 4, 70, 2, 5)]
    members = np.array([node.labels == label + 1 for node in nodes for label in range(node.n_clusters)], int)
    assert np.array_equal(overlap_matrix(nodes), members @ members.T)


def test_the_options_offer_exactly_the_metrics_that_exist():
    assert tuple(METRICS) == METRIC_NAMES
