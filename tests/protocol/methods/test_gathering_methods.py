"""The methods that gather every label: median, eac and random-walk."""

import numpy as np
import pytest
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import pdist
from sklearn.metrics import adjusted_rand_score

from tests.ensemble.by_hand import clustering
from treevote.ensemble.certificates import triangles
from treevote.ensemble.distances.metrics import METRICS
from treevote.ensemble.holdings import Ensemble
from treevote.ensemble.labels import to_clustering
from treevote.ensemble.matching import contingency, table_distance
from treevote.ensemble.median import search as median_search
from treevote.errors import InputError
from treevote.protocol.job import Options
from treevote.protocol.run import run_ensemble
from treevote.simulation.synthetic import benchmark_ensemble

every_method = pytest.mark.parametrize("method", ["median", "eac", "random-walk"])


@pytest.fixture(autouse=True)
def short_search(monkeypatch):
    monkeypatch.setattr(median_search, "SEARCH_WORK", 1e8)
    monkeypatch.setattr(triangles, "WORK", 1e8)


def ensemble_of(rows):
    return Ensemble([f"n{node}" for node in range(len(rows))], [clustering(row) for row in rows])


def run(ensemble, **options):
    return run_ensemble(ensemble, Options(**options))


@every_method
def test_the_truth_is_found_under_noise_and_missing_labels(method):
    ensemble, truth = benchmark_ensemble(400, 40, 4, 0.25, seed=0)
    generator = np.random.default_rng(0)
    rows = [node.labels * (generator.random(400) < 0.7) for node in ensemble.clusterings]
    assert adjusted_rand_score(truth.labels, run(ensemble_of(rows), method=method, k=4).labels) > 0.99


@every_method
def test_order_and_names_change_nothing(method):
    rows = np.random.default_rng(0).integers(0, 4, (6, 80))
    renamed = np.array([0, 3, 1, 2])[rows[::-1]]
    first, second = (run(ensemble_of(each), method=method, k=4).labels for each in (rows, renamed))
    assert first.tolist() == second.tolist()


@every_method
def test_a_heavy_node_outvotes_the_rest(method):
    ensemble = ensemble_of([[1, 1, 1, 2, 2, 2], [1, 1, 2, 2, 2, 2], [1, 1, 2, 2, 2, 2]])
    assert run(ensemble, method=method, k=2).labels.tolist() == [1, 1, 0, 0, 0, 0]
    assert run(ensemble, method=method, k=2, weights={"n0": 5}).labels.tolist() == [0, 0, 0, 1, 1, 1]


@every_method
@pytest.mark.parametrize("k", [1, 2, 5, 6])
def test_there_are_exactly_k_clusters_and_every_labelled_object_has_one(method, k):
    ensemble = ensemble_of([[1, 1, 2, 2, 3, 3, 0, 0], [1, 1, 1, 2, 2, 0, 3, 0]])
    labels = run(ensemble, method=method, k=k).labels
    assert (set(labels[:-1]), labels[-1]) == (set(range(k)), -1)


@every_method
def test_more_clusters_than_the_nodes_tell_apart_are_refused(method):
    with pytest.raises(InputError, match=r"cannot tell 4 clusters apart.*at most 3"):
        run(ensemble_of([[1, 1, 2, 2, 2], [1, 1, 1, 2, 2]]), method=method, k=4)


def test_eac_is_average_link_on_the_share_of_nodes_that_part_two_objects():
    generator = np.random.default_rng(0)
    rows, weights = generator.integers(1, 4, (30, 25)), [255, *generator.integers(1, 255, 29).tolist()]
    expected = fcluster(linkage(pdist(rows.T, "hamming", w=weights), "average"), 5, "maxclust")
    outcome = run(ensemble_of(rows), method="eac", k=5, weights={f"n{i}": w for i, w in enumerate(weights)})
    assert adjusted_rand_score(expected, outcome.labels) == 1


@pytest.mark.parametrize("method", ["eac", "random-walk"])
def test_a_matrix_that_cannot_fit_is_refused(method):
    ensemble = ensemble_of(np.indices((100, 100, 100)).reshape(3, -1) + 1)
    with pytest.raises(InputError, match=r"co-association matrix of 1,000,000 .* GB of memory"):
        run(ensemble, method=method)


@pytest.mark.slow
@pytest.mark.parametrize("noise", [0.3, 0.6, 0.9])
def test_median_is_never_above_another_method_or_a_node(noise):
    ensemble, _ = benchmark_ensemble(200, 7, 6, noise, seed=0)
    others = [run(ensemble, method=method, k=6).labels for method in ("vote", "geometric")]
    rivals = [*map(to_clustering, others), *ensemble.clusterings]
    medians = {k: run(ensemble, method="median", k=k).objective for k in {rival.n_clusters for rival in rivals}}
    for rival in rivals:
        assert medians[rival.n_clusters] <= sum(table_distance(contingency(rival, n)) for n in ensemble.clusterings)


@pytest.mark.parametrize("metric", METRICS)
def test_median_lowers_the_metric_that_it_is_given(metric):
    ensemble, _ = benchmark_ensemble(150, 6, 4, 0.5, seed=0)
    median, *others = (
        run(ensemble, method=method, k=4, metric=metric, certify=True).certificate.objective
        for method in ("median", "eac", "random-walk")
    )
    assert median < min(others)


def test_without_k_median_takes_votes_and_its_evidence():
    ensemble, _ = benchmark_ensemble(600, 20, 6, 0.2, seed=0)
    median, vote = run(ensemble, method="median"), run(ensemble, method="vote")
    assert len(median.clusters) == len(vote.clusters)
    assert [each.k for each in median.evidence] == [each.k for each in vote.evidence]
    # Each shows its own agreement at the chosen k, and the same differences from there.
    steps = [np.diff([each.agreement for each in outcome.evidence]) for outcome in (median, vote)]
    assert steps[0] == pytest.approx(steps[1])


def test_median_says_when_its_metric_prefers_one_large_cluster():
    ensemble, _ = benchmark_ensemble(400, 20, 4, 0.5, seed=0)
    assert any("in one cluster" in note for note in run(ensemble, method="median", k=4, metric="vi").notes)
    assert not any("in one cluster" in note for note in run(ensemble, method="median", k=4).notes)
