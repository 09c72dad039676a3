import numpy as np
import pytest

from benchmarks.one_table import LUMPS, separated_blobs, spirals
from treevote.views.structure import has_structure


@pytest.mark.parametrize("kind", LUMPS)
def test_one_lump_is_no_structure(kind):
    random, found = np.random.default_rng(0), 0
    for n_features in (1, 2, 3, 20):
        for mixing in (np.eye(n_features), random.standard_normal((n_features, n_features))):
            found += has_structure(LUMPS[kind](random, (200, n_features)) @ mixing, random)
    assert found == 0


@pytest.mark.parametrize("seed", range(5))
def test_a_spiral_is_structure(seed):
    random = np.random.default_rng(seed)
    assert has_structure(random.permutation(spirals(random, 400)[0]), random)


@pytest.mark.parametrize("seed", range(5))
def test_a_few_objects_in_clear_groups_are_structure(seed):
    random = np.random.default_rng(seed)
    assert has_structure(separated_blobs(random, np.array([5, 5]), 3)[0], random)


@pytest.mark.parametrize("seed", range(5))
def test_clusters_that_overlap_are_structure(seed):
    random = np.random.default_rng(seed)
    assert has_structure(random.standard_normal((1_000, 5)) + 1.4 * (np.arange(1_000) % 2)[:, None], random)


@pytest.mark.parametrize("n_features", [2, 10])
def test_an_even_spread_has_no_two_humps_from_any_side(n_features):
    for seed in range(6):
        random = np.random.default_rng(seed)
        assert not has_structure(random.random((600, n_features)), random)
