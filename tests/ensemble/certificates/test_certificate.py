from itertools import permutations, product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import rand_score

from tests.ensemble.by_hand import clustering, distance, objective, partitions, small_ensembles
from treevote.ensemble.certificates import certificate
from treevote.ensemble.certificates.certificate import Certificate, certify
from treevote.ensemble.clustering import Clustering
from treevote.ensemble.distances.metrics import METRICS
from treevote.errors import InputError
from treevote.simulation.synthetic import benchmark_ensemble

WEIGHTS = st.one_of(
    st.just([1] * 8),
    st.lists(st.integers(0, 6), min_size=7, max_size=7).map(lambda rest: [2, *rest]),
    st.lists(st.sampled_from([1e-9, 0.1, 1 / 3, 0.7, 1.0, 1e7]), min_size=8, max_size=8),
)
NODES = [(1, 1, 2, 2, 3), (1, 2, 2, 3, 3), (1, 1, 1, 2, 2), (1, 2, 1, 2, 1)]


def certified(nodes, consensus, *options, **named):
    return certify([clustering(node) for node in nodes], clustering(consensus), *options, **named)


def assert_true(found, metric, nodes, consensus, weights):
    """Hold a certificate against every clustering that it speaks of."""
    rivals = [np.where(consensus, rival, 0).tolist() for rival in partitions(len(consensus))]
    allowed = [rival for rival in rivals if len(set(rival) - {0}) <= (found.max_clusters or len(consensus))]
    assert found.objective == pytest.approx(objective(metric, consensus, nodes, weights))
    assert 0 <= found.lower_bound <= min(objective(metric, rival, nodes, weights) for rival in allowed)


@pytest.mark.slow
@pytest.mark.parametrize("metric", METRICS)
@settings(max_examples=120, derandomize=True, deadline=None)
@given(nodes=small_ensembles(), weights=WEIGHTS, labels=st.lists(st.integers(0, 4), min_size=5, max_size=5))
def test_no_clustering_beats_the_bound(metric, nodes, weights, labels):
    consensus, weights = [1, *labels][: len(nodes[0])], weights[: len(nodes)]
    assert_true(certified(nodes, consensus, metric, weights), metric, nodes, consensus, weights)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(12))
def test_no_clustering_beats_the_variance_bound_where_it_is_the_larger(seed):
    # It wins only with many objects. The best consensus is then the majority under the best of all alignments.
    generator = np.random.default_rng(seed)
    labels = generator.integers(1, [[4], [4], [4], [4], [4 - seed % 2]], (5, 3000))
    labels *= generator.random(labels.shape) > seed % 3 / 50
    weights = generator.uniform(1, 1.1, 5) if seed < 6 else np.ones(5)
    votes = np.eye(4)[labels][..., 1:] * weights[:, None, None]
    turned = [[node[:, order] for order in permutations(range(3))] for node in votes[1:]]
    best = 2 * (votes.sum() - max(np.maximum.reduce(sum(rest, votes[0]).T.copy()).sum() for rest in product(*turned)))
    found = certified(labels, [1] * 3000, weights=weights)
    assert (found.proof, found.max_clusters) == ("variance", 3)
    assert 0.7 * best < found.lower_bound <= best


def test_the_variance_bound_covers_as_many_clusters_as_the_consensus_has():
    ensemble, truth = benchmark_ensemble(2000, 30, 10, 0.5, seed=0)
    coarse, fine = (certify(ensemble.clusterings, clustering(np.arange(2000) % k + 1)) for k in (2, 40))
    assert (coarse.max_clusters, certify(ensemble.clusterings, truth).max_clusters, fine.max_clusters) == (9, 10, 40)
    assert fine.lower_bound < coarse.lower_bound


@pytest.mark.slow
@pytest.mark.parametrize(
    ("metric", "limit", "proof"),
    [("matching", "MAX_TABLE_WORK", "linear program"), ("mirkin", "MAX_PAIR_WORK", "variance")],
)
@pytest.mark.parametrize("n_nodes", [8, 30])
def test_no_clustering_beats_the_cheaper_bounds_of_large_ensembles(metric, limit, proof, n_nodes, monkeypatch):
    monkeypatch.setattr(certificate, limit, 0)
    proofs = set()
    for seed in range(16):
        generator = np.random.default_rng(seed)
        labels = generator.integers(1, 3, (n_nodes, 6)) * (generator.random((n_nodes, 6)) > seed % 2 / 10)
        nodes, weights = list(map(tuple, labels.tolist())), generator.uniform(1, 2, n_nodes).tolist()
        found = certified(nodes, [1] * 6, metric, weights)
        assert_true(found, metric, nodes, [1] * 6, weights)
        assert ("groups of nodes" in found.sentence()) == (metric == "matching" and n_nodes > 8)
        proofs.add(found.proof)
    assert proof in proofs


def test_a_node_that_sees_few_objects_does_not_tie_the_others_together():
    # The last node is 0 from both others, so the slides' full program would force equal distances to them.
    nodes = [(1, 1, 2, 2), (1, 2, 1, 2), (1, 0, 0, 2)]
    found = certified(nodes, nodes[0], weights=[8, 1, 1])
    assert (found.objective, found.lower_bound, found.gap) == (4, 4, 0)
    assert "only the objects that both sides labelled" in found.sentence()


def test_objects_that_the_consensus_skips_are_left_out_and_counted():
    found = certified([(1, 1, 2, 2, 0), (1, 2, 1, 2, 0)], (1, 0, 0, 2, 0))
    assert (found.objective, found.lower_bound) == (0, 0)
    assert "leaves out 2 objects" in found.sentence()


@pytest.mark.parametrize("metric", METRICS)
def test_either_of_two_nodes_is_proved_best(metric):
    found = certified(NODES[:2], NODES[0], metric, [0.3, 0.3])
    assert found.gap == pytest.approx(0, abs=1e-9)
    assert "%" not in found.sentence()


@pytest.mark.parametrize("noise", [0.05, 0.25, 0.5, 0.7])
def test_the_gap_on_the_benchmark_ensemble_is_at_most_7_percent(noise):
    ensemble, truth = benchmark_ensemble(22_632, 100, 10, noise, seed=0)
    assert 0 < certify(ensemble.clusterings, truth).gap <= 0.07


@pytest.mark.slow
@pytest.mark.parametrize(
    ("metric", "size", "limit", "loss"),
    [
        ("matching", (2_000, 200), "QUICK_TABLE_WORK", 0.015),
        ("vi", (2_000, 160), "QUICK_TABLE_WORK", 0.005),
        ("mirkin", (4_000, 40), "QUICK_WORK", 0.005),
    ],
)
def test_saving_time_widens_the_gap_a_little(metric, size, limit, loss, monkeypatch):
    ensemble, truth = benchmark_ensemble(*size, 10, 0.15, seed=0)
    full = certify(ensemble.clusterings, truth, metric)
    monkeypatch.setattr(certificate, limit, 1)
    assert full.gap < certify(ensemble.clusterings, truth, metric).gap <= full.gap + loss


def test_neither_the_order_of_the_nodes_nor_the_numbers_of_the_clusters_change_a_bit():
    ensemble, truth = benchmark_ensemble(500, 4, 9, 0.5, seed=0)
    nodes, weights, renumbered = ensemble.clusterings, [0.1, 0.7, 0.3, 1.9], Clustering(10 - truth.labels, 9)
    assert certify(nodes, truth, "vi", weights) == certify(nodes[::-1], renumbered, "vi", weights[::-1])


def test_the_sentence_rounds_the_gap_up_and_names_its_terms():
    found = Certificate(metric="matching", objective=10_000, lower_bound=9_599, proof="variance", max_clusters=10)
    assert found.sentence() == (
        "No clustering into at most 10 clusters can improve on this one by more than 4.1% "
        "(matching distance, variance bound)."
    )


def squared_mirkin(first, second):
    return distance("mirkin", tuple((first + 1).tolist()), tuple((second + 1).tolist())) ** 2


def test_no_clustering_beats_the_bound_of_a_quasi_metric():
    found = certified(NODES, NODES[0], squared_mirkin, epsilon=1)
    best = min(sum(distance("mirkin", rival, node) ** 2 for node in NODES) for rival in partitions(5))
    assert best / 2 < found.lower_bound <= best <= found.objective
    assert "epsilon = 1" in found.sentence()


def test_a_metric_of_ones_own_gets_the_bound_of_the_same_built_in_metric():
    found = certified(NODES[:2], NODES[2], lambda first, second: 20 * (1 - rand_score(first, second)))
    assert found.lower_bound == pytest.approx(certified(NODES[:2], NODES[2], "mirkin").lower_bound)


@pytest.mark.parametrize(
    ("nodes", "consensus", "options", "cause"),
    [
        (NODES, NODES[0], {"metric": "nmi"}, "no metric"),
        (NODES, NODES[0], {"epsilon": 0.5}, "takes no epsilon"),
        (NODES, NODES[0], {"weights": [1, 2]}, "4 clusterings and 2 weights"),
        (NODES, NODES[0], {"weights": [1, -1, 1, 1]}, "negative"),
        (NODES, NODES[0], {"weights": [0, 0, 0, 0]}, "above 0"),
        (NODES, (1, 2), {}, "2 labels for 5 objects"),
        ([(1, 0)], (0, 1), {}, "labels none"),
        ([(1, 1, 1), (1, 2, 3)], (1, 1, 2), {"metric": squared_mirkin}, "triangle inequality"),
        (NODES, NODES[0], {"metric": lambda first, second: first.max() + 1}, "not symmetric"),
        (NODES, NODES[0], {"metric": lambda first, second: float("nan")}, "finite number"),
        (NODES, NODES[0], {"metric": squared_mirkin, "epsilon": -1}, "from 0 up"),
        ([(1, 2, 0), (1, 1, 2)], (1, 2, 2), {"metric": squared_mirkin}, "missing labels"),
    ],
)
def test_input_that_no_true_bound_fits_is_refused_with_its_cause(nodes, consensus, options, cause):
    with pytest.raises(InputError, match=cause):
        certified(nodes, consensus, **options)
