import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from benchmarks.one_table import separated_blobs
from treevote.coordinator.topology.plan import Topology
from treevote.protocol.job import Options
from treevote.protocol.run import run_holdings
from treevote.simulation.fleet import run_simulated
from treevote.views import holding_of
from treevote.views.features import Features
from treevote.views.steadiness import pair_shares


def alone(values, k=None, algorithm="auto"):
    options = Options(k=k)
    return {"table": holding_of(Features.of_array(values), algorithm, None, options.snapshot_request)}, options


def test_one_table_gives_what_a_fleet_of_one_does():
    points = separated_blobs(np.random.default_rng(0), np.array([60, 50, 40]), 2)[0]
    points[::9] *= 0.6
    points[7] = np.nan
    here, there = run_holdings(*alone(points))[0], run_simulated(*alone(points), Topology())
    assert np.array_equal(here.labels, there.labels)
    assert np.array_equal(here.confidence, there.confidence, equal_nan=True)
    assert (here.stability(), here.evidence, here.structure) == (there.stability(), there.evidence, True)
    assert max(here.evidence, key=lambda each: each.agreement).k == len(here.clusters)


@pytest.mark.parametrize("seed", range(3))
def test_confidence_finds_the_wrong_objects(seed):
    truth = np.arange(300) % 3
    outcome = run_holdings(*alone(np.random.default_rng(seed).standard_normal((300, 3)) + 2.5 * np.eye(3)[truth], 3))[0]
    meanings = np.array([np.bincount(truth[outcome.labels == each]).argmax() for each in range(3)])
    assert roc_auc_score(meanings[outcome.labels] == truth, outcome.confidence) > 0.8


@pytest.mark.parametrize("algorithm", ["auto", "hdbscan"])
def test_clear_clusters_are_stable(algorithm):
    points = separated_blobs(np.random.default_rng(0), np.array([60, 50, 40]), 3)[0]
    assert run_holdings(*alone(points, 3, algorithm))[0].stability() == [1, 1, 1]


def test_cuts_of_a_lump_are_not_stable():
    outcome = run_holdings(*alone(np.random.default_rng(0).standard_normal((200, 4)), 5))[0]
    assert (min(outcome.stability()) < 0.8, outcome.structure) == (True, False)


def test_pair_shares_are_the_consensus_matrix_by_blocks():
    every, codes = np.random.default_rng(0).integers(0, 4, (5, 30)), np.arange(30) % 3
    pairs, members = ~np.eye(30, dtype=bool), np.eye(3)[codes]
    joined = ((every[:, :, None] == every[:, None]) & pairs).mean(axis=0)
    np.testing.assert_allclose(
        pair_shares(every, codes, 3), members.T @ joined @ members / (members.T @ pairs @ members)
    )
