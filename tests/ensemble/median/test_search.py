import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.ensemble.by_hand import clustering, objective, partitions, small_ensembles
from treevote.ensemble.coassociation.patterns import Patterns
from treevote.ensemble.distances.metrics import METRICS
from treevote.ensemble.median.descent import Descent
from treevote.ensemble.median.matching_descent import MatchingDescent
from treevote.ensemble.median.search import find_median


def random_nodes(seed, n_nodes, n_objects):
    labels = np.random.default_rng(seed).integers(0, 4, (n_nodes, n_objects))
    labels[0] += 1
    return list(map(tuple, labels.tolist()))


@pytest.mark.slow
@pytest.mark.parametrize("metric", METRICS)
@settings(max_examples=20, derandomize=True, deadline=None)
@given(nodes=small_ensembles(), k=st.integers(2, 4), weights=st.lists(st.integers(1, 4), min_size=8, max_size=8))
def test_the_search_finds_the_best_of_all_clusterings_that_keep_alike_objects_together(metric, nodes, k, weights):
    objects, weights = list(zip(*nodes, strict=True)), weights[: len(nodes)]
    k = min(k, len(set(objects)))
    found = find_median([clustering(node) for node in nodes], np.array(weights), k, metric, [], seed=0)
    rivals = [
        rival
        for rival in partitions(len(objects))
        if max(rival) == k and len(set(zip(objects, rival, strict=True))) == len(set(objects))
    ]
    assert found.n_clusters == k
    best = min(objective(metric, rival, nodes, weights) for rival in rivals)
    assert objective(metric, found.labels.tolist(), nodes, weights) == pytest.approx(best)


@pytest.mark.parametrize("metric", ["vi", "mirkin"])
def test_scores_give_the_exact_gain_of_moving_one_object(metric):
    nodes, weights = random_nodes(0, 8, 14), np.arange(1, 9)
    descent, clusters = (
        Descent(Patterns.of([clustering(node) for node in nodes]), weights, 3, metric),
        np.arange(14) % 3,
    )
    scores = descent.scores(descent.solution(clusters))
    before = objective(metric, clusters + 1, nodes, weights)
    for mover, target in np.ndindex(scores.shape):
        after = objective(metric, np.where(np.arange(14) == mover, target, clusters) + 1, nodes, weights)
        assert before - after == pytest.approx(scores[mover, target] - scores[mover, clusters[mover]], abs=1e-9)


def test_rematching_nodes_improves_on_matching_and_majority():
    nodes, weights = random_nodes(0, 12, 200), np.ones(12, int)
    patterns = Patterns.of([clustering(node) for node in nodes])
    descent = MatchingDescent(patterns, weights, 3)
    stable = descent.descend(descent.solution(np.arange(len(patterns)) % 3))
    polished = descent.polish(stable, np.inf)
    labels = patterns.clustering(polished.clusters).labels.tolist()
    assert objective("matching", labels, nodes, weights) == polished.objective < stable.objective


def test_a_rival_that_parts_alike_objects_is_not_lost():
    nodes, rival = [(1, 1, 1, 2, 2, 2), (1,) * 6, (1,) * 6, (1,) * 6], clustering((1, 2, 2, 2, 2, 2))
    found = find_median([clustering(node) for node in nodes], np.ones(4, int), 2, "matching", [rival], seed=0)
    assert found.labels.tolist() == rival.labels.tolist()
