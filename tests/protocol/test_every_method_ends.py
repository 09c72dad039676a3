"""Sparse votes and copies are full of ties, which rounding can turn into circles. No method may follow one for ever."""

import sys

import numpy as np
import pytest

import treevote
from treevote.ensemble.median import search
from treevote.protocol.methods import METHODS

# Over twenty times what any of these draws needs. Calls are counted, so a busy machine changes nothing.
MOST_CALLS = 3_000_000


@pytest.fixture
def count_calls():
    def restart():
        calls = iter(range(MOST_CALLS))
        sys.setprofile(lambda *_: next(calls, None) is not None or pytest.fail("The method did not end."))

    yield restart
    sys.setprofile(None)


def sparse_with_near_copies(seed):
    random = np.random.default_rng(seed)
    n_nodes, n_objects, k = random.integers([5, 60, 2], [14, 200, 6])
    truth = random.integers(k, size=n_objects)
    labels = np.where(random.random((n_nodes, n_objects)) < 0.3, random.integers(k, size=(n_nodes, n_objects)), truth)
    labels[1:3] = np.where(random.random((2, n_objects)) < 0.9, labels[0], labels[1:3])
    labels[random.random(labels.shape) < random.uniform(0.2, 0.7)] = -1
    return labels, int(k)


@pytest.mark.parametrize("method", METHODS)
def test_every_method_ends_and_places_every_labelled_object(method, count_calls, monkeypatch):
    monkeypatch.setattr(search, "SEARCH_WORK", 1e7)
    for seed in range(40 if method == "vote" else 5):
        labels, k = sparse_with_near_copies(seed)
        count_calls()
        result = treevote.combine(labels, k, method)
        assert np.array_equal(result.labels >= 0, (labels >= 0).any(axis=0))
