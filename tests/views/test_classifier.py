import numpy as np
import pytest
from sklearn.datasets import make_circles

from tests.made_up_logs import DAY, lasting_states, sensor, windows
from treevote.views.classifier import Classifier
from treevote.views.features import Features
from treevote.views.view import View


def fitted(features, truth, n_learnt=None):
    """The classifier of the first objects, and its rating of all."""
    view, objects = View.of(features, 0)
    rows = np.argsort(objects)
    classifier = Classifier.fit(view, rows[:n_learnt], truth[:n_learnt] + 1, truth.max() + 1)
    return classifier, classifier.rate(rows)


def test_a_cluster_need_not_be_round():
    points, truth = make_circles(900, noise=0.03, factor=0.3, random_state=0)
    assert np.mean(fitted(Features.of_array(points), truth, 600)[1].argmin(axis=1) == truth) > 0.98


def test_an_object_does_not_confirm_its_own_label():
    noise = np.random.default_rng(0).standard_normal((10, 40, 20))
    assert np.median([fitted(Features.of_array(each), np.arange(40) % 2)[0].factor for each in noise]) < 0.15


def test_a_sensor_that_only_drifts_gets_no_weight():
    factors = []
    for random in map(np.random.default_rng, range(20)):
        drift = random.standard_normal((7 * DAY, 2)).cumsum(axis=0)
        factors.append(fitted(windows(drift), lasting_states(random, 7 * DAY, length=40))[0].factor)
    assert factors.count(0) >= 17


def test_a_column_that_differs_from_day_to_day_gives_way_to_a_steady_one():
    right = []
    for random in map(np.random.default_rng, range(20)):
        truth = np.arange(10 * DAY) % DAY // 48
        daily = np.repeat(np.r_[random.normal(0, 1, 5), np.full(5, 6)], DAY)
        log = np.column_stack([5 * truth + daily, 5 * truth + random.standard_normal(len(truth))])
        right.append(np.mean((fitted(windows(log), truth, 5 * DAY)[1].argmin(axis=1) == truth)[5 * DAY :]))
    assert np.median(right) > 0.95


@pytest.mark.parametrize("n_days", [2, 7])
def test_a_sensor_that_shows_only_a_state_that_occurs_once_is_heeded(n_days):
    random = np.random.default_rng(0)
    truth = lasting_states(random, n_days * DAY)
    truth[104:114] = 2
    nats = fitted(windows(sensor(random, truth // 2, 14)), truth)[1]
    assert np.array_equal(nats.argmin(axis=1) == 2, truth == 2)
    assert nats[truth == 2, :2].min() > 4
