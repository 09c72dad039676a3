"""Ensembles beside the usual ones: sparse votes, patches, junk, and nodes that cut at other levels."""

import numpy as np
import pytest
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits, make_blobs

import treevote
from benchmarks import cases, mixed
from treevote.ensemble.solver import solve


def solved(case, seed, give_k=True):
    labels, truth = case(np.random.default_rng(seed))
    result = treevote.combine(labels, truth.max() + 1 if give_k else None)
    return result, cases.scored(result.labels, truth).error


def k_means(points, counts):
    return np.stack([KMeans(k, n_init=1, random_state=seed).fit_predict(points) for seed, k in enumerate(counts)])


@pytest.mark.parametrize(("noise", "most"), [(0, 0.01), (0.15, 0.05)])
def test_sparse_votes(noise, most):
    for seed in range(4):
        result, error = solved(cases.sparse_votes(noise), seed)
        assert error <= most
        assert result.odd == []


@pytest.mark.parametrize(("noise", "give_k", "most"), [(0, False, 0), (0, True, 0), (0.05, True, 0.04)])
def test_clusters_never_seen_together(noise, give_k, most):
    for seed in range(3):
        result, error = solved(cases.sorted_stretches(noise), seed, give_k)
        assert (result.k, result.notes) == (10, [])
        assert error <= most


def test_a_guessed_join_is_told():
    labels, _ = cases.sorted_stretches(0)(np.random.default_rng(0))
    notes = treevote.combine(labels, 5).notes
    assert any("by a guess" in note for note in notes)


@pytest.mark.parametrize(("n_random", "their_k"), [(6, 3), (20, 8), (50, 8), (200, 8)])
@pytest.mark.parametrize("give_k", [False, True])
def test_outnumbered_good_nodes(n_random, their_k, give_k):
    result, error = solved(cases.outnumbered(n_random, their_k), 0, give_k)
    assert result.k == 8
    assert error < 0.005
    assert result.odd == list(range(5, 5 + n_random))


@pytest.mark.parametrize("seed", range(3))
def test_a_chance_likeness_to_many_faultless_nodes_counts_once(seed):
    random = np.random.default_rng(seed)
    truth = np.arange(600) % 150
    result = treevote.combine(np.r_[np.tile(truth, (32, 1)), random.integers(150, size=(32, 600))], 150)
    assert cases.scored(result.labels, truth).error == 0
    assert result.odd == list(range(32, 64))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_thin_stretches(seed):
    labels, truth = cases.stretches(0.03, 0.1)(np.random.default_rng(seed))
    baseline = cases.scored(cases.match_and_majority(labels, truth), truth).error
    assert cases.scored(treevote.combine(labels, 10).labels, truth).error <= baseline + 0.02


@pytest.mark.parametrize("can_tell", [False, True])
def test_an_open_seam_is_told(can_tell):
    """Twelve nodes in a row. The only one that reaches across the middle may merge two clusters."""
    truth = np.random.default_rng(0).choice(4, 2_600, p=[0.4, 0.3, 0.2, 0.1])
    labels = np.full((12, 2_600), -1)
    for node in range(12):
        labels[node, 200 * node :][:400] = truth[200 * node :][:400]
    labels[5, labels[5] == 2] = 2 if can_tell else 1
    result = treevote.combine({f"pi-{node}": row for node, row in enumerate(labels)}, 4)
    assert cases.scored(result.labels, truth).error == 0
    seams = [note for note in result.notes if "cannot settle" in note]
    assert len(seams) == (not can_tell)
    assert all("pi-5" in note and "pi-2" not in note for note in seams)


@pytest.mark.slow
def test_noise_near_chance():
    assert solved(cases.plain(0.78), 0)[1] < 0.1
    assert solved(cases.plain(0.8), 1)[1] < 0.3


@pytest.mark.slow
def test_a_rare_cluster_among_very_many_objects():
    shares = np.r_[np.ones(9), 0.0045]
    assert solved(cases.plain(0.5, 40, n_objects=150_000, shares=lambda _: shares), 0)[1] < 0.002


@pytest.mark.parametrize(("size", "k"), [(4, 31), (100, 16)])
def test_one_nodes_split_of_a_large_cluster(size, k):
    half = size * (k - 1)
    truth = np.r_[np.zeros(half, int), np.arange(half) // size + 1]
    labels = np.tile(truth, (3, 1))
    labels[0, : half // 2] = k
    labels[1:, truth == 2] = 1
    assert cases.scored(treevote.combine(labels, k).labels, truth).error == 0


def test_a_dominant_cluster_among_tiny_ones():
    """28 noisy nodes, of which each splits a tenth of the clusters at random."""
    assert mixed.draw(20_031).error("vote") < 0.05


@pytest.mark.parametrize(("draw", "most"), [(10_152, 0.04), (10_162, 0.015), (10_195, 0.07), (10_313, 0.07)])
def test_mixed_draws_that_likelihood_alone_gets_wrong(draw, most):
    each = mixed.draw(draw)
    results = [treevote.combine(each.labels, each.truth.max() + 1, seed=seed) for seed in range(6)]
    assert np.mean([cases.scored(result.labels, each.truth).error for result in results]) < most


def test_a_node_that_sees_only_one_cluster_votes_for_it():
    truth = np.arange(6_000) // 3_000
    starts = np.linspace(0, 4_800, 300)[:, None]
    labels = np.where((starts <= np.arange(6_000)) & (np.arange(6_000) < starts + 1_200), truth, -1)
    result = treevote.combine(labels, 2, missing=-1)
    assert cases.scored(result.labels, truth).error == 0
    assert result.confidence.min() > 0


def test_nodes_finer_than_k():
    points, truth = make_blobs([700, 60, 60], 2, cluster_std=[2, 0.5, 0.5], random_state=1)
    assert cases.scored(treevote.combine(k_means(points, range(10, 30, 2)), 3).labels, truth).error < 0.01


def test_clusters_of_a_few_objects():
    assert mean_error(cases.plain(0.3, 12, 100, 300, 5), 3) < 0.015


@pytest.mark.slow
def test_noisy_stretches():
    assert solved(cases.stretches(0.1, 0.55), 0)[1] < 0.2


def mean_error(case, n_seeds):
    return np.mean([solved(case, seed)[1] for seed in range(n_seeds)])


def test_a_majority_that_the_model_doubts():
    assert mean_error(cases.sparse_votes(0.3), 8) < 0.1


def test_a_majority_that_follows_the_model_needs_no_search(monkeypatch):
    searches, search = [], solve._searched
    monkeypatch.setattr(solve, "_searched", lambda *given: searches.append(1) or search(*given))
    case = cases.plain(0.4, 32, n_objects=2_000, shares=lambda _: np.r_[np.full(9, 0.11), 0.016])
    assert mean_error(case, 20) < 0.001
    assert len(searches) <= 2


def test_stretches_that_hold_few_of_each_cluster():
    assert mean_error(cases.stretches(0.08, 0, 500), 4) < 0.15


def test_weights_beat_the_model():
    random = np.random.default_rng(0)
    trusted, others = (cases.plain(0.1, n_nodes, 4, 1_000, 0)(random) for n_nodes in (2, 5))
    result = treevote.combine(np.r_[trusted[0], others[0]], 4, weights=[5, 5, 1, 1, 1, 1, 1])
    assert cases.scored(result.labels, trusted[1]).error < 0.15


@pytest.mark.parametrize("sizes", [[150] * 3, [500, 60, 60, 60], [60] * 8, [40] * 13], ids=len)
@pytest.mark.filterwarnings("ignore:Number of distinct clusters")
def test_a_sweep_over_blobs(sizes):
    points, truth = make_blobs(sizes, 10, random_state=0)
    result = treevote.combine(k_means(points, range(2, 21)))
    assert cases.scored(result.labels, truth).error == 0
    assert list(result.evidence) == list(range(2, 21))
    assert result.evidence[result.k] == pytest.approx(np.mean(list(result.agreement.values())))


def test_a_narrow_sweep_over_blobs():
    assert treevote.combine(k_means(make_blobs([100] * 5, 10, random_state=0)[0], range(4, 11))).k == 5


@pytest.mark.parametrize("k", [3, 7, 20])
def test_nodes_with_one_k_get_it(k):
    points, _ = make_blobs([200] * 4, 2, cluster_std=2, random_state=0)
    assert treevote.combine(k_means(points, [k] * 12)).k == k


def test_outliers_are_no_level():
    points = np.r_[np.random.default_rng(0).random((900, 6)), np.full((8, 6), 30)]
    assert treevote.combine(k_means(points, range(3, 30, 3))).k > 2


def test_a_split_that_does_no_better_is_dropped_though_the_median_node_has_that_many():
    truth = np.arange(1_200) % 6
    labels = np.tile(truth, (20, 1))
    labels[:9, :600][:, truth[:600] == 0] = 6
    labels[9:12, :300][:, truth[:300] == 1] = 6
    labels[:2, :300][:, truth[:300] == 2] = 7
    labels[17:, truth == 4] = 5
    assert treevote.combine(labels).k == 6


def test_a_split_that_few_nodes_make():
    truth = np.arange(900) % 6
    labels = np.tile(truth, (40, 1))
    labels[:6, :450][:, truth[:450] == 0] = 6
    labels[6:20, truth == 1], labels[20:25, truth == 3] = 2, 4
    assert treevote.combine(labels).k == 6


@pytest.mark.slow
@pytest.mark.parametrize("first", range(0, 50, 10))
def test_mixed_draws(first):
    for each in map(mixed.draw, range(first, first + 10)):
        assert mixed.shortfall(each, screen=True)[1] <= mixed.MARGIN, each.recipe


@pytest.mark.slow
def test_modularity_takes_the_fine_end_of_its_top():
    digits = load_digits()
    result = treevote.combine(k_means(digits.data, range(3, 43, 4)))
    assert 10 <= result.k <= 15
    assert cases.scored(result.labels, digits.target).nmi > 0.72


@pytest.mark.slow
def test_two_nodes_are_seldom_far_behind_average_link():
    draws = (mixed.draw(seed) for seed in range(1_000, 2_000) if mixed.n_nodes_of(np.random.default_rng(seed)) == 2)
    pairs = [each for each in draws if len(each.labels) == 2 and each.truth.max() < 60]
    assert len(pairs) > 20
    assert np.mean([each.error("vote") > each.error("eac") + mixed.MARGIN for each in pairs]) < 0.15
