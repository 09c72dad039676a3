"""The same clusterings, options and seed give the same labels: on any tree, in any order, under any names."""

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from benchmarks import cases
from treevote.coordinator.topology.plan import Topology
from treevote.ensemble.holdings import Ensemble
from treevote.ensemble.labels import to_clustering
from treevote.errors import InputError
from treevote.protocol.job import Options
from treevote.protocol.run import run_ensemble
from treevote.simulation.fleet import run_simulated

SMALL = arrays(
    np.int8, st.tuples(st.integers(1, 6), st.integers(1, 25)), elements=st.integers(-1, 4), fill=st.nothing()
)


def ensemble_of(labels, prefix="n"):
    return Ensemble([f"{prefix}{node}" for node in range(len(labels))], [to_clustering(own, [-1]) for own in labels])


def labels_or_refusal(labels, weights, options, prefix):
    ensemble = ensemble_of(labels, prefix)
    options = msgspec.structs.replace(options, weights=dict(zip(ensemble.names, weights.tolist(), strict=True)))
    try:
        return run_ensemble(ensemble, options).labels.tolist()
    except InputError:
        return None


@pytest.mark.slow
@pytest.mark.parametrize("method", ["vote", "geometric", "projected"])
@settings(derandomize=True, deadline=None, max_examples=60)
@given(SMALL, st.none() | st.integers(1, 6), st.integers(0, 99))
def test_order_and_names_change_nothing(method, labels, k, seed):
    random = np.random.default_rng(seed)
    weights, order = random.integers(1, 2 + seed % 3, len(labels)), random.permutation(len(labels))
    renamed = np.array([np.r_[random.permutation(5), -1][own] for own in labels])
    options = Options(k=k, method=method, seed=seed)
    found = labels_or_refusal(labels, weights, options, "a")
    assert found == labels_or_refusal(renamed[order], weights[order], options, "z")
    if found is not None:
        assert np.array_equal(np.array(found) >= 0, (labels >= 0).any(axis=0))
        assert method != "vote" or k in (None, max(found) + 1)


@pytest.mark.slow
@settings(derandomize=True, deadline=None, max_examples=150)
@given(SMALL.map(abs), st.integers(1, 12))
def test_vote_refuses_only_a_k_above_the_number_of_distinct_objects(labels, k):
    found = labels_or_refusal(labels, np.ones(len(labels)), Options(k=k), "n")
    assert (found is None) == (k > len(np.unique(labels, axis=1).T))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("case", "options"),
    [
        (cases.plain(0.4, 36, n_objects=5_000), Options()),
        (cases.plain(0.65, 40, n_objects=9_000), Options(k=10, weights={"n0": 3, "n1": 0.5, "n2": 0})),
        (cases.rare(0.3, 20), Options(k=10)),
        (cases.coarse, Options(k=10)),
        (cases.plain(0.4, 12, n_objects=2_000), Options(k=10, method="geometric", weights={"n3": 2})),
        (cases.plain(0.4, 12, n_objects=2_000), Options(k=10, method="projected")),
    ],
)
@pytest.mark.parametrize("kind", ["chain", "disk"])
def test_any_tree_gives_the_same_tally(case, options, kind):
    labels = case(np.random.default_rng(3))[0]
    labels[:, 5], labels[0, :500] = -1, -1
    expected = run_ensemble(ensemble_of(labels), options)
    found = run_simulated(ensemble_of(labels).holdings(), options, Topology(kind=kind))
    assert np.array_equal(found.labels, expected.labels)
    assert np.array_equal(found.memberships(), expected.memberships())


def test_objects_that_nobody_labelled_change_nothing():
    labels = cases.plain(0.6, 8, n_objects=20_000)(np.random.default_rng(0))[0]
    padded = run_ensemble(ensemble_of(np.pad(labels, ((0, 0), (9, 0)), constant_values=-1)), Options())
    assert padded.labels.tolist() == [-1] * 9 + run_ensemble(ensemble_of(labels), Options()).labels.tolist()
