import numpy as np
import pytest

import treevote
from benchmarks import cases


def solved(case, give_k=True, seed=7):
    labels, truth = case(np.random.default_rng(seed))
    result = treevote.combine(labels, truth.max() + 1 if give_k else None)
    return labels, truth, result, cases.scored(result.labels, truth).error


@pytest.mark.parametrize(
    ("case", "most"),
    [(cases.plain(0.5), 0.0005), (cases.plain(0.7), 0.01), (cases.thinly_labelled, 0.01), (cases.coarse, 0.02)],
)
def test_it_finds_the_clusters_that_every_node_has_partly_lost(case, most):
    assert solved(case)[3] <= most


@pytest.mark.parametrize(("noise", "seed"), [(0.5, 7), (0.5, 1_014), (0.25, 2_009)])
def test_a_cluster_that_the_sample_misses_is_found(noise, seed):
    _, truth, result, _ = solved(cases.rare(noise), seed=seed)
    assert np.array_equal(result.labels == 9, truth == 9)


def test_random_and_constant_nodes_do_no_harm_and_are_named():
    _, _, result, error = solved(cases.with_junk)
    assert error <= 0.005
    assert result.odd == list(range(40))


@pytest.mark.parametrize(
    "case",
    [
        cases.plain(0.25, 2),
        cases.plain(0.25, 3, n_merges=0),
        cases.plain(0.25, 8, 200, 20_000, 20),
        cases.zipf(100, 7, 30_000),
        cases.tiny_clusters,
        cases.stretches(0.1, 0.25),
        cases.near_copies,
    ],
)
def test_it_is_never_clearly_worse_than_matching_and_majority(case):
    labels, truth, _, error = solved(case)
    assert error <= cases.scored(cases.match_and_majority(labels, truth), truth).error + 0.005


def test_neighbours_that_merge_the_same_clusters_do_not_swap_them_along_a_chain():
    assert solved(cases.stretches(0.05, 0.1), seed=1_009)[3] < 0.02


@pytest.mark.parametrize("noise", [0.1, 0.5])
def test_without_k_it_finds_ten_clusters_though_every_node_has_nine(noise):
    for seed in range(6):
        _, _, result, _ = solved(cases.none_small(noise), give_k=False, seed=seed)
        assert result.k == 10
        assert list(result.evidence) == [8, 9, 10, 11, 12]


@pytest.mark.parametrize("k", [1, 2, 5, 14, 40, 150])
def test_k_gives_exactly_that_many_clusters(k):
    labels, _ = cases.plain(0.2, 40, n_objects=5_000)(np.random.default_rng(0))
    assert np.unique(treevote.combine(labels, k).labels).tolist() == list(range(k))


def test_a_coarse_cluster_splits_its_vote_among_the_classes_in_it():
    classes = np.arange(400) % 4
    result = treevote.combine([classes // 2, classes % 2], 4)
    assert np.array_equal(result.labels, classes)
    assert result.memberships[0] == pytest.approx([0.5, 0.25, 0.25, 0], abs=0.04)


def test_a_heavier_node_does_not_outvote_three_others():
    labels, truth = cases.plain(0.15, 4, 4, 3_000, 0)(np.random.default_rng(0))
    result = treevote.combine(labels, 4, weights=[2, 1, 1, 1])
    assert cases.scored(result.labels, truth).error < 0.07


def test_an_object_that_only_an_unsampled_cluster_holds_gets_a_cluster():
    labels, truth = cases.plain(0.1, 40, n_objects=30_000)(np.random.default_rng(0))
    labels[:, :2], labels[1:, 2] = 50, -1
    result = treevote.combine(labels, 10)
    assert result.labels.min() == 0
    assert cases.scored(result.labels[3:], truth[3:]).error <= 0.0002


def test_it_says_when_the_nodes_agree_only_by_chance():
    assert "chance" in treevote.combine(np.random.default_rng(0).integers(5, size=(12, 3_000))).notes[0]
    assert solved(cases.plain(0.7, 20, n_objects=3_000))[2].notes == []


@pytest.mark.parametrize("method", ["vote", "median", "geometric", "projected"])
class TestEdges:
    @pytest.mark.parametrize(
        "held", [[0], [0, 0, 0], [0, 1, 2, 3], [0, 1, 0, 2, 0, 1], np.arange(2_000) % 500], ids=lambda each: len(each)
    )
    @pytest.mark.parametrize("n_nodes", [1, 2, 5])
    def test_identical_clusterings_are_their_own_consensus(self, method, held, n_nodes):
        result = treevote.combine([np.array(held) * 3 + node for node in range(n_nodes)], method=method)
        assert np.array_equal(result.labels, held)
        assert result.objective == 0
        assert (result.confidence == 1).all()

    def test_two_nodes_that_differ_give_one_of_them(self, method):
        result = treevote.combine([[0, 0, 0, 1, 1, 1], [0, 0, 1, 1, 1, 1]], method=method)
        assert result.objective == 2

    def test_singletons_outvote_one_lump(self, method):
        assert treevote.combine([range(6), range(6), [0] * 6], method=method).labels.tolist() == list(range(6))


@pytest.mark.parametrize("method", ["vote", "median"])
@pytest.mark.parametrize("clusterings", [[[0, 1], [1, 0]], [[0, 0, 1, 1], [0, 0, 1, 1], [0, 0, 0, 0]], [[0, 1, 1]]])
def test_it_says_when_the_nodes_cannot_tell_k_clusters_apart(method, clusterings):
    with pytest.raises(treevote.InputError, match=r"cannot tell 3 clusters apart.* at most 2"):
        treevote.combine(clusterings, 3, method)
