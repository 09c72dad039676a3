import numpy as np
import pytest
from sklearn.base import clone
from sklearn.cluster import DBSCAN, AgglomerativeClustering, KMeans
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import treevote


@pytest.mark.slow
@pytest.mark.parametrize(
    "estimator",
    [
        treevote.EnsembleClustering(),
        treevote.EnsembleClustering([KMeans(3, n_init=1), KMeans(4, n_init=1), AgglomerativeClustering(3)], 3),
        treevote.EnsembleClustering([("a", KMeans(2, n_init=1)), ("b", KMeans(3, n_init=1))]),
    ],
)
def test_it_passes_scikit_learns_checks(estimator):
    results = check_estimator(estimator, on_fail=None, on_skip=None)
    assert [(each["check_name"], each["exception"]) for each in results if each["status"] == "failed"] == []
    assert len(results) > 30


def test_unlike_clusterers_find_the_blobs_together():
    points, truth = make_blobs(600, centers=[[0, 0], [9, 0], [0, 9], [9, 9]], random_state=0)
    given = [make_pipeline(StandardScaler(), KMeans(7)), GaussianMixture(4), DBSCAN(0.6), AgglomerativeClustering(2)]
    model = treevote.EnsembleClustering(given, n_clusters=4).fit(points)
    assert adjusted_rand_score(truth, model.labels_) > 0.99
    assert model.memberships_.shape == (600, 4)
    assert not hasattr(given[1], "means_")
    assert np.array_equal(model.labels_, treevote.EnsembleClustering(given, n_clusters=4).fit_predict(points))


class BySign:
    """No estimator of scikit-learn's: it has only `fit_predict`."""

    def fit_predict(self, points):
        return ["left" if x < 0 else "right" for x in points[:, 0]]


POINTS, SIDES = make_blobs(60, centers=[[-9, 0], [9, 0]], random_state=0)


def test_any_object_with_fit_predict_is_a_member():
    model = clone(treevote.EnsembleClustering([BySign(), KMeans(2), KMeans(5)], n_clusters=2, weights={2: 0}))
    assert adjusted_rand_score(SIDES, make_pipeline(StandardScaler(), model).fit_predict(POINTS)) == 1


def test_members_and_their_parameters_can_be_got_and_set():
    given = [("coarse", KMeans(2)), KMeans(3), KMeans(4), DBSCAN()]
    model = treevote.EnsembleClustering(given)
    assert [model.get_params()[name] for name in ("coarse__n_clusters", "kmeans-2__n_clusters", "dbscan")] == [
        2,
        4,
        given[3],
    ]
    model.set_params(coarse__n_clusters=6, dbscan=KMeans(7), dbscan__n_clusters=5, n_clusters=2).fit(POINTS)
    assert [each.n_clusters for each in model.estimators_] == [6, 3, 4, 5]
    assert isinstance(given[3], DBSCAN)
    with pytest.raises(ValueError, match="Invalid parameter 'absent'"):
        model.set_params(absent__n_clusters=2)


def test_a_member_that_fails_is_named():
    with pytest.raises(ValueError, match="Member 'greedy' failed: n_samples=60"):
        treevote.EnsembleClustering([("fine", KMeans(2)), ("greedy", KMeans(99))]).fit(POINTS)
    with pytest.raises(treevote.InputError, match="Member 'standardscaler' must be an object with fit_predict"):
        treevote.EnsembleClustering([KMeans(2), StandardScaler()]).fit(POINTS)
