import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment
from sklearn.metrics.cluster import contingency_matrix

from treevote.ensemble.clustering import rename
from treevote.ensemble.matching import best_matching, cross_count


@pytest.mark.parametrize("shape", [(0, 3), (3, 0), (1, 1), (6, 6), (5, 8), (8, 5), (4, 90), (90, 4), (40, 40)])
def test_the_best_matching_has_the_sum_that_scipy_finds(shape):
    random = np.random.default_rng(shape)
    for _ in range(25):
        counts = random.integers(0, 4, shape) * random.integers(0, 3, shape[1])
        huge = random.integers(-(10**13), 10**13, shape) + 10**13 * counts
        for table in (counts, counts.astype(np.uint8), huge, random.normal(size=shape), 0 * counts):
            rows, columns = best_matching(table)
            assert len(set(rows)) == len(set(columns)) == len(rows) == min(shape)
            assert list(rows) == sorted(rows)
            best = table[linear_sum_assignment(table, maximize=True)].sum()
            assert table[rows, columns].sum() == pytest.approx(best, rel=1e-14, abs=1e-12)


@pytest.mark.parametrize("n_objects", [50, 40_000, 40_001])
def test_labels_are_renamed_and_counted_alike_at_any_length(n_objects):
    codes, second = np.random.default_rng(0).integers(4, size=(n_objects, 2), dtype=np.uint8).T
    first = rename(codes, np.array([3, 0, 1, 2]))
    assert np.array_equal(first, (codes + 3) % 4)
    assert np.array_equal(cross_count(first, 3, second, 3), contingency_matrix(first, second)[1:, 1:])
