import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from treevote.ensemble.ids import Ids

TEXTS = st.lists(st.text("a0é\0中", min_size=1, max_size=4), unique=True, min_size=1)


def in_order(texts):
    return sorted(texts, key=lambda text: (len(text.encode()), text.encode()))


@settings(derandomize=True, deadline=None)
@given(TEXTS, TEXTS)
def test_ids_sort_by_length_then_bytes_and_unite_like_sets(first, second):
    ids, order = Ids.sort(first)
    assert ids.texts() == [first[row] for row in order] == [ids.at(row) for row in range(len(ids))] == in_order(first)
    other = Ids.sort(second)[0]
    union = Ids.union([ids, other])
    assert union.texts() == in_order({*first, *second})
    assert union.is_well_formed()
    assert ids.positions_in(other).tolist() == [
        in_order(second).index(text) if text in second else -1 for text in in_order(first)
    ]
    assert (ids.digest == other.digest) == (set(first) == set(second))


@pytest.mark.parametrize("n_digits", [3, 8, 9, 20])
def test_ids_sort_alike_however_many_of_their_bytes_differ(n_digits):
    texts = list({f"cell-{random.Random(n).randrange(10**n_digits):0{n_digits}}é" for n in range(300)})
    assert Ids.sort(texts)[0].texts() == in_order(texts)


def test_ids_out_of_order_are_not_well_formed():
    ids = Ids.sort(["a", "b"])[0]
    assert not Ids(ids.lengths, ids.counts, ids.text[::-1].copy()).is_well_formed()
    assert not Ids([1], [3], ids.text).is_well_formed()
