import numpy as np
import pandas as pd
import pytest

from treevote.ensemble.clustering import canonical, with_every_cluster


@pytest.mark.parametrize("n_codes", [2, 200, 256, 3_000])
@pytest.mark.parametrize("dtype", [np.uint16, np.int64])
def test_clusters_count_by_first_appearance_however_late(n_codes, dtype):
    codes = np.random.default_rng(0).integers(n_codes, size=5_000).astype(dtype)
    codes[:2_000] = 1
    assert np.array_equal(canonical(codes).labels, pd.factorize(np.where(codes == 0, np.nan, codes))[0] + 1)
    assert np.array_equal(canonical(codes, None).labels, pd.factorize(codes)[0] + 1)


def test_all_256_values_of_a_byte_can_be_clusters():
    assert canonical(np.arange(256, dtype=np.uint8), None).labels.tolist() == list(range(1, 257))


def test_an_empty_cluster_takes_its_known_objects_back_and_so_does_the_one_that_this_empties():
    labels, known = np.array([1, 1, 1, 2]), np.array([0, 1, 2, 3])
    assert with_every_cluster(labels, known, 3).tolist() == [1, 1, 2, 3]
