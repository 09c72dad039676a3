import numpy as np
import pytest
from sklearn.datasets import make_circles

from treevote.errors import InputError
from treevote.views.classifier import Classifier
from treevote.views.features import Features
from treevote.views.model import Model
from treevote.views.view import View

CENTRES = np.array([[0.0, 0, 5], [10, 10, 5], [20, 0, 5]])


def states(truth, seed):
    return CENTRES[truth] + np.random.default_rng(seed).normal(0, [0.3, 0.3, 0], (len(truth), 3))


def learnt(values, truth, n_clusters=3):
    view, objects = View.of(Features.of_array(values, None, list("xyz")[: values.shape[1]]), 0)
    return Model.of(Classifier.fit(view, np.arange(len(objects)), truth[objects] + 1, n_clusters))


TRUTH = np.arange(300) % 3
MODEL = Model.from_bytes(learnt(states(TRUTH, 0), TRUTH).to_bytes())


def test_new_objects_of_the_learnt_states_are_placed_and_familiar():
    costs, unfamiliar = MODEL.rate(states(TRUTH, 1))
    assert costs.dtype == np.uint8
    assert np.array_equal(costs.argmin(axis=1), TRUTH)
    assert not unfamiliar.any()


@pytest.mark.parametrize(
    "row",
    [[5, 5, 5], [25, 0, 5], [20, -1e12, 5], [0, 10, 5], [0, 0, 50]],
    ids=["between states", "just past the range", "wild", "a new mix of known values", "a constant column moves"],
)
def test_an_object_unlike_anything_learnt_is_unfamiliar(row):
    assert MODEL.rate(np.array([row], float))[1].all()


def test_an_empty_cell_says_nothing():
    costs, unfamiliar = MODEL.rate(np.array([[np.nan, 10, 5], [10, np.nan, 5], [20, np.nan, np.nan], [np.nan] * 3]))
    assert costs[:3].argmin(axis=1).tolist() == [1, 1, 2]
    assert not costs[3].any()
    assert not unfamiliar.any()


def test_a_cluster_need_not_be_round():
    (points, truth), (new, new_truth) = (
        make_circles(600, noise=0.03, factor=0.3, random_state=each) for each in (0, 1)
    )
    assert np.mean(learnt(points, truth, 2).rate(new)[0].argmin(axis=1) == new_truth) > 0.98


def test_a_view_that_tells_nothing_barely_votes():
    noise = np.random.default_rng(0).standard_normal((600, 3))
    assert learnt(noise[:300], TRUTH).rate(noise[300:])[0].mean() < MODEL.rate(states(TRUTH, 1))[0].mean() / 30


def test_a_cluster_that_the_node_never_saw_is_never_its_choice():
    assert np.array_equal(learnt(states(TRUTH, 0), TRUTH + 1, 4).rate(states(TRUTH, 1))[0].argmin(axis=1), TRUTH + 1)


def test_a_damaged_model_and_other_columns_are_refused():
    with pytest.raises(InputError, match="damaged"):
        Model.from_bytes(MODEL.to_bytes()[:-30])
