"""The model's arithmetic, against loops and SciPy."""

import itertools

import numpy as np
import pytest
from scipy import stats

from benchmarks import cases
from treevote.ensemble.solver.latent_class import polish
from treevote.ensemble.solver.marginal import Marginal, join_likeliest
from treevote.ensemble.solver.sample import LabelSample, by_size
from treevote.ensemble.voting.confusion import likelihoods


def sample_of(labels):
    return LabelSample((labels + 1).astype(np.uint16), labels.max(axis=1) + 1, np.ones(len(labels), int))


def made(noise, n_nodes, k, n_objects, missing=0.0, seed=0):
    random = np.random.default_rng(seed)
    labels, truth = cases.plain(noise, n_nodes, k, n_objects, 0)(random)
    labels[1:][random.random(labels[1:].shape) < missing] = -1
    return sample_of(labels), truth + 1


@pytest.mark.parametrize("n_objects", [150, 3_000], ids=["dense", "sparse"])
def test_node_similarity_is_pearsons_chi_squared_on_the_shared_objects(n_objects):
    panel, _ = made(0.4, 4, 3, n_objects, missing=0.3)
    similarity = sample_of(panel.labels[:, :2_000].astype(int) - 1).node_similarity
    for one, other in itertools.permutations(range(4), 2):
        pair = panel.labels[[one, other], :2_000]
        pair = pair[:, pair.all(axis=0)]
        test, n = stats.chi2_contingency(stats.contingency.crosstab(*pair).count, correction=False), pair.shape[1]
        assert similarity.freedom[one, other] == test.dof
        assert similarity.excess[one, other] == pytest.approx(test.statistic - test.dof * n / (n - 1), rel=1e-5)


def test_copies_share_one_voice_and_nodes_that_are_only_right_keep_theirs():
    panel, _ = made(0.3, 8, 6, 2_000)
    copied = sample_of(panel.labels[[0] * 6 + list(range(8))].astype(int) - 1)
    assert copied.independence == pytest.approx([1 / 7] * 7 + [1] * 7, abs=0.02)
    assert made(0, 8, 6, 2_000, missing=0.3)[0].independence.tolist() == [1] * 8


def test_small_overlaps_do_not_pass_for_copies():
    assert made(0.3, 60, 4, 400, missing=0.8)[0].independence.min() == 1


def test_a_table_that_is_not_plain_keeps_its_counts_and_leaves_an_object_out_exactly():
    table = np.array([[500, 0, 3], [500, 0, 0], [0, 900, 0], [0, 100, 0], [0, 0, 1_000]])
    chances, left_out = likelihoods(table, np.array([5]))
    assert chances == pytest.approx((table + 0.2) / (table.sum(axis=0) + 1), abs=1e-4)
    for row, column in np.argwhere(table):
        fewer = table.copy()
        fewer[row, column] -= 1
        assert left_out[row, column] == pytest.approx(likelihoods(fewer, np.array([5]))[0][row, column], rel=0.01)


def test_a_plain_table_is_drawn_toward_the_noise_that_made_it():
    true = np.where(np.eye(10), 0.55, 0.05)
    table = np.random.default_rng(0).multinomial(60, true).T
    chances, _ = likelihoods(table, np.array([10]))
    assert chances.sum(axis=0) == pytest.approx(1)
    assert np.abs(chances - true).sum() < 0.7 * np.abs(table / 60 - true).sum()


def test_stacked_tables_give_what_each_gives_alone():
    tables = [np.random.default_rng(n_rows).poisson(2, (n_rows, 4)) for n_rows in (3, 1, 6)]
    alone = np.concatenate([likelihoods(table, np.array([len(table)]))[0] for table in tables])
    assert np.array_equal(likelihoods(np.concatenate(tables), np.array([3, 1, 6]))[0], alone)


@pytest.mark.parametrize("missing", [0, 0.4])
def test_a_step_of_polish_is_bayes_rule_with_the_object_left_out(missing):
    panel, truth = made(0.45, 5, 3, 90, missing)
    tables = panel.tables(truth, 3)
    chances, left_out = likelihoods(tables, panel.n_clusters)
    expected = []
    for labels, own in zip(panel.labels.T.astype(int), truth - 1, strict=True):
        is_own, nodes = np.arange(3) == own, np.flatnonzero(labels)
        sizes = [panel.by_node(tables)[node].sum(axis=0) + panel.n_labelled[node] / 90 for node in nodes]
        belief = np.mean([(each - is_own) / each.sum() for each in sizes], axis=0)
        for node in nodes:
            row = panel.starts[node] + labels[node] - 1
            belief *= np.where(is_own, left_out[row], chances[row]) ** panel.independence[node]
        expected.append(belief / belief.sum())
    fit = polish(panel, truth, 1)
    assert np.array_equal(fit.solution, by_size(np.argmax(expected, axis=1) + 1))
    assert fit.doubt == pytest.approx(1 - np.max(expected, axis=1).mean(), abs=1e-3)


def test_the_marginal_of_a_divided_cluster_is_the_dirichlet_multinomials():
    panel = sample_of(np.repeat([[0, 1, 2]], [40, 30, 200], axis=1))
    counts = np.array([[40, 30, 0], [0, 0, 200]])
    orders = stats.multinomial.logpmf([40, 30, 0], 70, np.ones(3) / 3) + 70 * np.log(3)
    expected = stats.dirichlet_multinomial.logpmf([40, 30, 0], np.ones(3) / 3, 70) - orders
    assert Marginal(panel, counts).of_labels(counts)[0] == pytest.approx(expected)


def test_pieces_of_one_cluster_are_joined_before_any_others():
    panel, truth = made(0.3, 7, 6, 900)
    pieces = by_size(truth + 6 * (np.arange(900) % 4))
    assert np.array_equal(join_likeliest(panel, pieces, 1, least_gain=0), by_size(truth))


def test_many_copies_do_not_vouch_for_each_other():
    panel, _ = made(0.3, 8, 6, 2_000)
    assert sample_of(panel.labels[[0] * 12 + list(range(8))].astype(int) - 1).independence.sum() == pytest.approx(
        8, 0.05
    )
