import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment
from sklearn.metrics.cluster import contingency_matrix

import treevote
from benchmarks import cases
from tests.protocol.test_invariant import ensemble_of
from treevote.ensemble.clustering import canonical
from treevote.protocol.job import Options
from treevote.protocol.query import NodeContext
from treevote.protocol.steps.roll_call import call_roll
from treevote.protocol.steps.score import score_nodes
from treevote.protocol.tree import Tree, run_in_process


def odd_nodes(labels, truth, exact):
    """Those named when the consensus is the truth."""
    ensemble = ensemble_of(labels)
    contexts = [NodeContext(index, holding) for index, holding in enumerate(ensemble.holdings().values())]
    job = run_in_process(call_roll(Tree(ensemble.names), Options(exact=exact)), contexts).job
    nodes, _ = run_in_process(score_nodes(Tree(ensemble.names), job, canonical(truth + 1)), contexts)
    return [int(node.name[1:]) for node in nodes if node.odd]


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize(("n_good", "n_random"), [(2, 1), (2, 20), (5, 20), (5, 50), (30, 3)])
def test_every_random_node_is_named_however_many_there_are(n_good, n_random, exact):
    random = np.random.default_rng(n_random)
    good, truth = cases.plain(0.2, n_good, 8, 3_000, 0)(random)
    junk = [random.integers(random.integers(2, 12), size=3_000) for _ in range(n_random)]
    assert odd_nodes(np.vstack([good, junk]), truth, exact) == list(range(n_good, n_good + n_random))


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize("noise", [0, 0.15])
def test_a_good_node_that_saw_little_is_not_named(noise, exact):
    random = np.random.default_rng(0)
    labels, truth = cases.plain(noise, 60, 5, 4_000, 0)(random)
    for own, share in zip(labels[20:50], np.geomspace(0.001, 0.1, 30), strict=True):
        own[random.random(len(own)) > share] = -1
    labels[50:, truth != 0] = -1
    assert odd_nodes(labels, truth, exact) == []


def test_nodes_that_are_counted_together_each_get_their_own_agreement():
    random = np.random.default_rng(0)
    labels = [random.integers(-1, k, 500) for k in (3, 5, 40, 2, 14, 15, 4)]
    result = treevote.combine(labels, 4)
    for node, own in enumerate(labels):
        table = contingency_matrix(own[own >= 0], result.labels[own >= 0])
        assert result.agreement[node] == table[linear_sum_assignment(-table)].sum() / table.sum()


def test_no_node_is_named_when_the_consensus_only_copies_one_of_many_unrelated_nodes():
    labels = np.random.default_rng(0).integers(5, size=(12, 3_000))
    assert odd_nodes(labels, labels[0], exact=True) == []
