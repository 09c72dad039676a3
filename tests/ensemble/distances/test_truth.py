from itertools import permutations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score

from treevote.ensemble.distances.truth import TruthScore, score
from treevote.ensemble.labels import to_clustering
from treevote.errors import InputError


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), min_size=1, max_size=30))
def test_scores_agree_with_scikit_learn_and_brute_force(pairs):
    labels, truth = np.array(pairs).T
    found = score(to_clustering(labels), to_clustering(truth))
    assert found.nmi == pytest.approx(normalized_mutual_info_score(truth, labels, average_method="max"), abs=1e-12)
    assert found.ari == pytest.approx(adjusted_rand_score(truth, labels))
    assert found.error == min(np.mean(np.array(names)[labels] != truth) for names in permutations(range(4)))


def test_pair_counts_do_not_overflow_on_a_million_objects():
    generator = np.random.default_rng(0)
    truth = generator.integers(0, 3, 1_000_000)
    labels = np.where(generator.random(len(truth)) < 0.2, 0, truth)
    assert score(to_clustering(labels), to_clustering(truth)).ari == pytest.approx(adjusted_rand_score(truth, labels))


def test_only_objects_that_both_label_are_scored():
    labels = to_clustering(["a", "a", "b", "b", None, "a"])
    truth = to_clustering([1, 1, 2, 2, 2, None])
    assert score(labels, truth) == TruthScore(error=0, nmi=1, ari=1, n_objects=4)


def test_a_truth_about_other_objects_is_refused():
    with pytest.raises(InputError, match="none of the objects"):
        score(to_clustering(["a", None]), to_clustering([None, "a"]))
