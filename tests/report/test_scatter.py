import re

import numpy as np
from sklearn.neighbors import KNeighborsClassifier

from treevote.ensemble.clustering import canonical
from treevote.ensemble.holdings import Holding
from treevote.ensemble.ids import Ids
from treevote.protocol.job import Options
from treevote.protocol.run import run_holdings
from treevote.report.scatter import scatter
from treevote.views.features import Features
from treevote.views.holding import holding_of


def picture_of(*views, k):
    options = Options(k=k)
    holdings = {str(at): holding_of(view, "kmeans", None, options.snapshot_request) for at, view in enumerate(views)}
    return scatter(run_holdings(holdings, options)[0], holdings.values())


def dots_of(cloud):
    return np.array(re.findall(r"M(\d+) (\d+)", cloud.dots), int)


def separation(picture):
    dots = [dots_of(cloud) for cloud in picture.clouds]
    clusters = np.repeat(range(len(dots)), list(map(len, dots)))
    return KNeighborsClassifier(9).fit(np.vstack(dots), clusters).score(np.vstack(dots), clusters)


def test_clusters_stand_apart_though_the_views_hold_other_objects():
    random = np.random.default_rng(0)
    values = 12 * np.eye(3, 6)[random.integers(0, 3, 300)] + random.normal(size=(300, 6))
    views = [
        Features.of_array(values[part], Ids.sort([f"{row:03}" for row in range(300)][part])[0])
        for part in (slice(0, 260), slice(40, 300))
    ]
    picture = picture_of(*views, k=3)
    assert picture.n_objects == 300
    assert separation(picture) == 1


def test_a_rare_cluster_is_drawn_and_the_dots_are_bounded():
    values = np.r_[np.random.default_rng(0).normal(size=30_000), np.linspace(90, 91, 60)][:, None]
    picture = picture_of(Features.of_array(values), k=2)
    assert [len(dots_of(cloud)) for cloud in picture.clouds] == [1_996, 10]
    assert separation(picture) == 1


def test_labels_alone_have_no_picture():
    holdings = {"a": Holding(canonical(np.array([1, 1, 2])))}
    assert scatter(run_holdings(holdings, Options())[0], holdings.values()) is None
