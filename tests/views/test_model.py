from dataclasses import replace

import numpy as np
import pytest
from scipy.sparse import csr_array

from tests.made_up_logs import lasting_states, learn, sensor, windows
from treevote.errors import InputError
from treevote.views.classifier import Classifier
from treevote.views.decision import Seen
from treevote.views.features import Features
from treevote.views.model import Model
from treevote.views.view import View

CENTRES = np.array([[0.0, 0, 5], [10, 10, 5], [20, 0, 5]])
TRUTH = np.arange(300) % 3


def table(values, names="xyz"):
    return Features.of_array(np.array(values, float), None, list(names))


def states(seed):
    return CENTRES[TRUTH] + np.random.default_rng(seed).normal(0, [0.3, 0.3, 0], (len(TRUTH), 3))


def learnt(labels, n_clusters):
    view, objects = View.of(replace(table(states(0)), recipe=b"how\0"), 0)
    return Model.from_bytes(Model.of(Classifier.fit(view, np.arange(300), labels[objects], n_clusters)).to_bytes())


MODEL = learnt(TRUTH + 1, 3)


def test_new_objects_of_the_learnt_states_are_placed_and_familiar():
    ratings = MODEL.rate(table(states(1)))
    assert (ratings.dtype, MODEL.recipe) == (np.uint8, b"how\0")
    assert np.array_equal(ratings[:, 1:].argmin(axis=1), TRUTH)
    assert (ratings[:, 0] == Seen.FAMILIAR).all()


@pytest.mark.parametrize(
    "row",
    [[5, 5, 5], [25, 0, 5], [20, -1e12, 5], [0, 10, 5], [0, 0, 50]],
    ids=["between states", "just past the range", "wild", "a new mix of known values", "a constant column moves"],
)
def test_an_object_unlike_anything_learnt_is_unfamiliar(row):
    assert MODEL.rate(table([row]))[0, 0] == Seen.UNFAMILIAR


def test_an_empty_cell_says_nothing():
    ratings = MODEL.rate(table([[np.nan, 10, 5], [10, np.nan, 5], [20, np.nan, np.nan], [np.nan] * 3]))
    assert ratings[:3, 1:].argmin(axis=1).tolist() == [1, 1, 2]
    assert ratings[:, 0].tolist() == [Seen.FAMILIAR] * 3 + [Seen.NOTHING]
    assert not ratings[3].any()


def test_columns_are_matched_by_name():
    values = states(1)
    assert np.array_equal(MODEL.rate(table(values[:, [2, 0, 0, 1]], "zwxy")), MODEL.rate(table(values)))
    assert np.array_equal(MODEL.rate(table(values[:, [2, 0]], "zx")), MODEL.rate(table(values * [1, np.nan, 1])))
    with pytest.raises(InputError, match="none of the columns"):
        MODEL.rate(table(values, "abc"))


def test_a_cluster_that_the_node_never_saw_is_never_its_choice():
    assert np.array_equal(learnt(TRUTH + 2, 4).rate(table(states(1)))[:, 1:].argmin(axis=1), TRUTH + 1)


def test_sparse_counts_are_rated_as_their_dense_form_is():
    counts = np.random.default_rng(0).poisson(0.02 + 0.3 * (np.arange(300) % 3 == TRUTH[:, None])).astype(float)
    view, objects = View.of(Features.of_array(csr_array(counts[:200])), 0)
    model = Model.from_bytes(Model.of(Classifier.fit(view, np.arange(200), TRUTH[objects] + 1, 3)).to_bytes())
    ratings = model.rate(Features.of_array(csr_array(counts[200:])))
    assert np.array_equal(ratings, model.rate(Features.of_array(counts[200:])))
    assert np.array_equal(ratings[:, 1:].argmin(axis=1), TRUTH[200:])
    assert (ratings[:, 0] == Seen.FAMILIAR).all()


def test_a_damaged_model_is_refused():
    with pytest.raises(InputError, match="damaged"):
        Model.from_bytes(MODEL.to_bytes()[:-30])


def test_a_model_from_the_timeline_is_the_one_that_the_run_left_and_rates_alike_in_any_batch():
    random = np.random.default_rng(0)
    truth = lasting_states(random, 500, 3)
    logs = [sensor(random, truth, 4) for _ in range(2)]
    outcome, models = learn(logs, k=3)
    rebuilt = Model.of_timeline(windows(logs[0]), np.arange(500), 10 * outcome.labels, [0, 10, 20])
    singly = np.vstack([rebuilt.rate(windows(row[None])) for row in logs[0][:100]])
    assert np.array_equal(singly, models["n0"].rate(windows(logs[0]))[:100])
    with pytest.raises(InputError, match="too few"):
        Model.of_timeline(windows(logs[0], 600), np.arange(500), outcome.labels, [0, 1, 2])
