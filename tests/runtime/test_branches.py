import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from treevote.errors import BadMessageError
from treevote.runtime.branches import Audience


@settings(derandomize=True, deadline=None, database=None)
@given(st.sets(st.integers(0, 20)), st.integers(0, 20), st.integers(1, 20))
def test_a_subtree_is_asked_for_exactly_its_share_of_the_audience(asked, start, size):
    subtree = range(start, start + size)
    share = Audience.of(sorted(asked)).within(subtree)
    assert list(share.indices()) == [index for index in subtree if index in asked]
    if share.edges:
        assert Audience.read(share.written(subtree), subtree) == share


def test_asking_all_but_one_of_a_large_fleet_takes_four_numbers():
    assert Audience.of([*range(70), *range(71, 10_000)]).written(range(10_000)) == [0, 70, 71, 10_000]


@pytest.mark.parametrize("to", [[5], [4, 6], [5, 10], [6, 6], [7, 6], [5, 7, 7, 8]])
def test_an_audience_that_is_not_ranges_of_the_subtree_is_refused(to):
    with pytest.raises(BadMessageError):
        Audience.read(to, range(5, 9))
