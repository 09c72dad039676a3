import numpy as np
import pytest
from scipy.sparse import csr_array

from treevote.numerics.graph import Graph
from treevote.numerics.subspace import leading_axes


@pytest.mark.parametrize("kind", [np.asarray, csr_array])
@pytest.mark.parametrize("n_columns", [30, 500])
def test_leading_axes_are_those_of_the_singular_value_decomposition(n_columns, kind):
    random = np.random.default_rng(0)
    matrix = random.standard_normal((80, 5)) @ random.standard_normal((5, n_columns)) + random.random((80, n_columns))
    axes, values = leading_axes(kind(matrix), 4, matrix.mean(axis=0))
    _, true_values, true_axes = np.linalg.svd(matrix - matrix.mean(axis=0), full_matrices=False)
    np.testing.assert_allclose(values, true_values[:4])
    np.testing.assert_allclose(np.abs(true_axes[:4] @ axes), np.eye(4), atol=1e-5)


def test_each_separate_group_of_a_graph_gets_a_vector_though_their_values_repeat():
    random, groups = np.random.default_rng(0), np.arange(240) % 6
    vectors = Graph.of(random.random((240, 2)) + 10 * groups[:, None], 10).embedding(6, 0, random)
    assert np.abs(vectors @ vectors.T)[groups[:, None] != groups].max() < 1e-3
