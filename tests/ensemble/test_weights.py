import pytest

from treevote.ensemble.weights import check_unlisted
from treevote.errors import InputError


def test_a_few_unlisted_nodes_may_not_outweigh_the_rest():
    with pytest.raises(InputError, match='do not list "d" and "e"'):
        check_unlisted({"a": 0.9, "b": 0.5, "c": 0.5, "absent": 9}, list("abcde"))


@pytest.mark.parametrize(
    "weights", [{}, {"a": 0.1}, {"a": 0.5, "b": 0.5}, {"a": 0, "b": 0}, {"a": 0.1, "b": 0.1, "c": 0.1}]
)
def test_other_weights_stand(weights):
    check_unlisted(weights, list("abc"))
