import sys

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score

from treevote.ensemble.clustering import MISSING, canonical
from treevote.ensemble.mcla import balanced_cuts, meta_cluster
from treevote.errors import InputError
from treevote.simulation.synthetic import benchmark_ensemble


def clusterings(*rows):
    return [canonical(np.array(row)) for row in rows]


def test_strehl_and_ghoshs_example_gives_their_consensus():
    ensemble = clusterings([1, 1, 1, 2, 2, 3, 3], [2, 2, 2, 3, 3, 1, 1], [1, 1, 2, 2, 3, 3, 3], [1, 2, 0, 1, 2, 0, 0])

    assert meta_cluster(ensemble, [1] * 4, 3, 0).labels.tolist() == [1, 1, 1, 2, 2, 3, 3]


def test_the_published_cut_recovers_clusters_of_one_size():
    truth = canonical(np.arange(2000) % 10, None)
    ensemble, _ = benchmark_ensemble(2000, 30, 10, 0.3, 0, truth)

    assert adjusted_rand_score(truth.labels, balanced_cuts(ensemble.clusterings, [1] * 30, 10, 0)[0].labels) > 0.99


def test_the_cut_that_shares_more_information_wins_where_sizes_differ():
    truth = canonical(np.repeat([1, 2, 3, 4], [1700, 100, 100, 100]))
    ensemble = benchmark_ensemble(2000, 12, 4, 0.05, 0, truth)[0].clusterings
    published, other = (
        sum(normalized_mutual_info_score(cut.labels, each.labels, average_method="max") for each in ensemble)
        for cut in balanced_cuts(ensemble, [1] * 12, 4, 0)
    )

    assert other > published
    assert meta_cluster(ensemble, [1] * 12, 4, 0).labels.tolist() == truth.labels.tolist()


@pytest.mark.parametrize("heavy", [0, 1])
def test_the_heavier_node_settles_a_dispute(heavy):
    ensemble = clusterings([1] * 10 + [2] * 10, [1] * 12 + [2] * 8)
    weights = [3, 1] if heavy == 0 else [1, 3]

    assert meta_cluster(ensemble, weights, 2, 0).labels.tolist() == ensemble[heavy].labels.tolist()


def test_ties_fall_evenly():
    ensemble = clusterings([1] * 4000 + [2] * 3000, [1] * 3000 + [2] * 4000)

    assert np.mean(meta_cluster(ensemble, [1, 1], 2, 0).labels[3000:4000] == 1) == pytest.approx(0.5, abs=0.06)


@pytest.mark.parametrize("k", [1, 2, 7, 40, 500])
@pytest.mark.parametrize("n_nodes", [1, 3])
def test_any_k_labels_just_the_labelled_objects_and_prints_nothing(k, n_nodes, capfd):
    chance = np.random.default_rng(k)
    rows = chance.zipf(1.5, (n_nodes, 300)) % 30 * (chance.random((n_nodes, 300)) < 0.6)

    consensus = meta_cluster(clusterings(*rows), [1] * n_nodes, k, -5)

    assert 1 <= consensus.n_clusters <= k
    assert ((consensus.labels == MISSING) == ~rows.any(axis=0)).all()
    assert capfd.readouterr() == ("", "")


def test_without_pymetis_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "pymetis", None)

    with pytest.raises(InputError, match=r"treevote\[mcla\]"):
        meta_cluster(clusterings([1, 2], [1, 1]), [1, 1], 2, 0)
