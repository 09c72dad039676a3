import numpy as np
import pytest

from treevote.ensemble.clustering import canonical
from treevote.ensemble.holdings import Ensemble
from treevote.ensemble.ids import Ids
from treevote.errors import InputError
from treevote.protocol.job import Numbering, Options
from treevote.protocol.run import run_ensemble
from treevote.protocol.steps.numbering import number_clusters


def numbers(labels, earlier=None):
    ensemble = Ensemble(["only"], [canonical(np.array(labels))], Ids.sort(list("abcdef"))[0])
    align_to = earlier and Numbering(Ids.sort(list(earlier))[0], np.array(list(earlier.values())))
    return run_ensemble(ensemble, Options(align_to=align_to)).labels.tolist()


def test_clusters_count_largest_first_then_by_first_object():
    assert numbers([4, 3, 2, 2, 1, 1]) == [2, 3, 0, 0, 1, 1]


def test_an_earlier_results_numbers_survive_and_never_pass_to_a_new_cluster():
    earlier = {"a": 7, "b": 7, "c": 2, "d": 2, "e": -1, "z": 8}
    assert numbers([1, 1, 2, 2, 3, 3], earlier) == [7, 7, 2, 2, 9, 9]


def test_an_earlier_result_about_other_objects_is_refused():
    with pytest.raises(InputError, match="other objects"):
        numbers([1, 1, 2, 2, 3, 3], {"x": 0, "y": 1})


def test_a_new_cluster_does_not_take_a_number_on_the_strength_of_a_few_objects():
    earlier = np.c_[np.repeat([0, 1, -1], [40, 20, 30]), np.full(90, -1)]
    labels = np.repeat([1, 2], [58, 32])  # the first swallows nearly all of cluster 1
    assert number_clusters(labels, earlier, first_free=2) == {1: 0, 2: 2}
