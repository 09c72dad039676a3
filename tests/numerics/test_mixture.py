import numpy as np
import pytest
from sklearn.mixture import GaussianMixture

from treevote.numerics.mixture import mixture


@pytest.mark.parametrize("shape", ["full", "tied"])
def test_the_fit_is_scikit_learns(shape):
    random, truth = np.random.default_rng(0), np.arange(900) % 3 == 0
    points = random.standard_normal((900, 2)) @ [[1, 0.6], [0, 1]] * (1 + truth[:, None]) + np.outer(truth, [7, 0])
    expected = GaussianMixture(2, covariance_type=shape, tol=1e-5, random_state=0).fit(points).score(points)
    fit = mixture(points, truth.astype(int), 50, shape == "tied")[1]
    assert fit - np.log(2 * np.pi) == pytest.approx(expected, abs=0.005)
