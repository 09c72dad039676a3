import numpy as np
import pytest

from treevote.ensemble.holdings import Ensemble
from treevote.ensemble.labels import to_clustering
from treevote.protocol.job import Options
from treevote.protocol.outcome import LinkTraffic, Traffic
from treevote.protocol.run import run_ensemble


def outcome_of(labels, k):
    names = list(map(str, range(len(labels))))
    return run_ensemble(Ensemble(names, [to_clustering(own, [-1]) for own in labels]), Options(k=k))


def test_objects_that_one_node_of_seven_saw_rank_low_even_when_they_are_most():
    labels = np.tile(np.arange(300) % 3, (7, 1))
    labels[1:, 90:] = -1
    labels[1, :3] = [1, 2, 0]
    confidence = outcome_of(labels, 3).confidence
    np.testing.assert_allclose(confidence, np.r_[[6 / 7] * 3, [1] * 87, [1 / 7] * 210])


def test_clusters_that_nodes_confuse_are_the_first_to_merge_and_the_least_stable():
    truth = np.repeat([0, 1, 2], [60, 50, 40])
    outcome = outcome_of([truth, truth, truth, np.where(truth == 2, 1, truth)], 3)
    first, last = outcome.hierarchy()
    assert (sorted(first.left + first.right), last.coassociation) == ([1, 2], 0)
    assert first.coassociation == pytest.approx(1 / 4)
    assert outcome.stability()[0] == 1 > min(outcome.stability())


def test_the_busiest_node_carries_its_own_link_and_its_childrens():
    links = [("a", None, 1), ("b", "a", 10), ("c", "b", 20), ("d", "b", 40), ("e", "a", 50)]
    traffic = Traffic([LinkTraffic(node, parent, {"x": size}, {"x": size}) for node, parent, size in links], 0, {})
    assert traffic.busiest_node_bytes == 140
