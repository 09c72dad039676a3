from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from benchmarks import cases
from tests.protocol.test_invariant import ensemble_of
from treevote.coordinator.topology.plan import Topology
from treevote.ensemble.voting.ballot import Ballot
from treevote.numerics import arrays
from treevote.protocol.job import Options
from treevote.protocol.methods.vote import ballots
from treevote.protocol.methods.vote.waves import Standing
from treevote.protocol.run import run_ensemble
from treevote.simulation.fleet import run_simulated


@pytest.fixture
def both_ways(monkeypatch):
    """The outcome as it comes, and with a full count."""

    def outcomes(labels, k=10, **options):
        ensemble, options = ensemble_of(labels), Options(k=k, **options)
        with monkeypatch.context() as no_waves:
            no_waves.setattr(ballots, "may_wave", lambda *_: False)
            full = run_ensemble(ensemble, options)
        return run_ensemble(ensemble, options), full

    return outcomes


def votes_per_object(outcome):
    return outcome.tally.votes.sum() / len(outcome.labels)


@pytest.mark.slow
@pytest.mark.parametrize(("noise", "most_votes"), [(0.1, 6), (0.25, 9), (0.5, 21)])
def test_a_few_votes_give_the_labels_of_a_full_count(both_ways, noise, most_votes):
    labels, truth = cases.plain(noise, 80, n_objects=100_000)(np.random.default_rng(0))
    waves, full = both_ways(labels)
    assert votes_per_object(waves) < most_votes < 79 < votes_per_object(full)
    assert cases.scored(waves.labels, truth).error <= cases.scored(full.labels, truth).error + 0.0002


@pytest.mark.slow
def test_nodes_that_err_together_need_a_longer_lead():
    errors = []
    for seed in range(10):
        random = np.random.default_rng(seed)
        labels, truth = cases.plain(0.02, 200, n_objects=20_000, n_merges=0)(random)
        hard = random.random(len(truth)) < 0.04
        labels[:, hard] = [
            np.where(random.random(len(truth)) < 0.3, own[np.argmax(truth == 0)], own)[hard] for own in labels
        ]
        waves = run_ensemble(ensemble_of(labels), Options(k=10))
        assert votes_per_object(waves) < 30
        errors.append(cases.scored(waves.labels, truth).error)
    assert np.mean(errors) < 0.001


def test_confidence_finds_the_hard_objects_and_those_that_few_nodes_saw(both_ways):
    random = np.random.default_rng(0)
    labels, truth = cases.plain(0.1, 100, n_objects=10_000, n_merges=0)(random)
    labels[:, :500] = labels[np.arange(100)[:, None], random.integers(len(truth), size=(100, 500))]
    labels[1:, 500:510] = -1
    waves, _ = both_ways(labels)
    assert votes_per_object(waves) < 30
    assert roc_auc_score(np.arange(len(truth)) >= 500, waves.confidence) > 0.97
    assert waves.confidence[500:510].max() < 0.4 < np.median(waves.confidence)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("case", "weights"), [(cases.plain(0.7, 40, n_objects=9_000), None), (cases.plain(0.2, 60), {"n0": 20.0})]
)
def test_every_node_votes_when_the_job_is_hard_or_one_outweighs_the_rest(both_ways, case, weights):
    waves, full = both_ways(case(np.random.default_rng(0))[0], weights=weights)
    np.testing.assert_array_equal(waves.memberships(), full.memberships())


@pytest.mark.slow
@pytest.mark.parametrize("noise", [0.4, 0.65])
def test_neither_the_tree_nor_the_way_that_labels_travel_changes_the_result(monkeypatch, noise):
    monkeypatch.setattr(arrays, "BLOCK_CELLS", 50_000)
    labels, _ = cases.plain(noise, 70, n_objects=9_000)(np.random.default_rng(0))
    labels[:5], labels[5:8], labels[8:20, :3_000] = labels[5], np.arange(9_000) % 7, -1
    ensemble, options = ensemble_of(labels), Options(k=10, weights={"n9": 0.5}, explain=True)
    expected, scores = run_ensemble(ensemble, options), []
    for kind in ("star", "chain", "disk"):
        outcome = run_simulated(ensemble.holdings(), options, Topology(kind=kind))
        np.testing.assert_array_equal(outcome.labels, expected.labels)
        np.testing.assert_array_equal(outcome.confidence, expected.confidence)
        scores.append([node.agreement for node in outcome.nodes])
    assert scores[0] == scores[1] == scores[2] == pytest.approx([node.agreement for node in expected.nodes], abs=0.08)


def test_a_wave_counts_each_nodes_vote_and_scores_by_its_weight():
    scores = np.array([[0, 0], [15, 5], [5, 15]], np.uint8)
    voters = [SimpleNamespace(weight=weight) for weight in (1, 1, 3)]
    standing = Standing(2, 1, SimpleNamespace(weights=[1, 1, 3]), None)
    standing.add(list(np.array([[1], [1], [2]], np.uint8)), [Ballot(np.arange(3), scores)] * 3, voters)
    assert (standing.votes.ravel().tolist(), standing.scores.ravel().tolist()) == ([2, 3], [45, 55])
    assert [each.tolist() for each in standing.leaders()] == [[1], [10]]
