import tracemalloc

import numpy as np
import pytest
from scipy.sparse import csr_matrix
from sklearn.metrics import adjusted_rand_score

import treevote
from treevote.views.features import Feature, Features, Figure
from treevote.views.scaling import Scaler
from treevote.views.view import View


def scaled(columns, window_ms=1_000):
    """`columns` maps (column, figure) or (column, figure, name) to values."""
    values = np.column_stack(list(columns.values())).astype(float)
    features = Features(values, None, [Feature(str(key), *key[:2]) for key in columns], window_ms=window_ms)
    return Scaler.fit(features).scaled(values).T


def test_a_column_over_several_powers_of_ten_is_scaled_by_its_logarithm():
    [found] = scaled({("x", Figure.LEVEL): [1, 10, 100, 1_000, 10_000]}, None)
    np.testing.assert_allclose(found, [0, 0.25, 0.5, 0.75, 1], atol=1e-3)


def test_a_glitch_does_not_set_the_scale():
    [found] = scaled({("x", Figure.LEVEL): [*range(-50, 51), 1e9]}, None)
    assert found[100] - found[0] == 1


def test_a_long_tailed_sensor_keeps_its_low_levels_apart():
    [light] = scaled({("light", Figure.LEVEL): [0] * 20 + [5] * 9 + [30] * 9 + [5_000] * 2})
    assert light[29] - light[0] > 0.3


def test_a_spread_is_measured_in_the_unit_of_its_level():
    level, spread = scaled({("x", Figure.LEVEL): [-30, 0, 30], ("x", Figure.SPREAD): [0.9, 1.0, 1.2]})
    assert (np.ptp(level), np.ptp(spread)) == pytest.approx((1, 0.3 / 60))


def test_shares_are_not_stretched_and_words_share_one_scale():
    words = {("x", Figure.WORD, word): [-0.1, 0, 0.1] for word in range(16)}
    share, small, *large = scaled({("door", Figure.SHARE): [0, 0.1, 0.2], ("x", Figure.WORD): [0, 0, 0.002], **words})
    assert np.ptp(share) == pytest.approx(0.2)
    assert (np.ptp(small), np.ptp(large[0])) == pytest.approx((0.005, 0.5), rel=1e-3)


def test_many_like_columns_keep_their_proportions():
    values = np.outer([-1, 0, 1], np.linspace(1, 4, 60))
    np.testing.assert_allclose(np.ptp(Scaler.fit(Features.of_array(values)).scaled(values), axis=0), values[2] / 4)


@pytest.mark.parametrize("seed", range(3))
def test_a_category_counts_only_as_far_as_other_columns_foretell_it(seed):
    random, truth = np.random.default_rng(seed), np.arange(150) % 3
    numbers = {(name, Figure.LEVEL): 9 * truth + random.standard_normal(150) for name in "xy"}
    *_, related, unrelated = scaled(
        {**numbers, ("a", Figure.SHARE): truth == 0, ("b", Figure.LEVEL): random.random(150) < 0.5}, None
    )
    assert np.ptp(related) > 0.2 > 100 * np.ptp(unrelated)


def documents(random):
    """Counts of 200 words on three topics, in documents whose lengths differ by a factor of 30."""
    truth, topics = np.arange(120) % 3, random.dirichlet(np.full(200, 0.1), 3)
    return np.array([random.multinomial(int(15 * 30 ** random.random()), topics[each]) for each in truth]), truth


@pytest.mark.parametrize("seed", range(2))
def test_counts_are_clustered_by_their_shares(seed):
    counts, truth = documents(np.random.default_rng(seed))
    dense, sparse = (treevote.cluster(each, 3) for each in (counts, csr_matrix(counts)))
    assert adjusted_rand_score(truth, dense.labels) > 0.95
    assert np.array_equal(dense.labels, sparse.labels)
    assert np.mean(sparse.predict(csr_matrix(3 * counts)) == sparse.labels) > 0.95
    assert any("shares" in note for note in sparse.notes)


def test_flags_beside_measurements_are_no_counts():
    random = np.random.default_rng(0)
    values = np.c_[random.random((200, 25)) < 0.2, random.uniform(20, 80, (200, 2))]
    assert not len(Scaler.fit(Features.of_array(values)).rarity)


def test_a_sparse_matrix_is_never_made_dense():
    random = np.random.default_rng(0)
    cells = random.integers(4_000, size=40_000), random.integers(10_000, size=40_000)
    features = Features.of_array(csr_matrix((random.random(40_000), cells), (4_000, 10_000)))
    tracemalloc.start()
    View.of(features, 0)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 8 * 4_000 * 10_000 / 5


def test_the_end_of_a_long_tail_is_no_far_group():
    [found] = scaled({("x", Figure.LEVEL): np.random.default_rng(0).standard_t(2, 200_000)}, None)
    assert np.quantile(found, [0.001, 0.999]) == pytest.approx([0, 1], abs=0.01)
