import pytest

from treevote.ensemble.ids import Ids
from treevote.ensemble.respelling import check_spelling
from treevote.errors import InputError


def check(*nodes):
    return check_spelling(Ids.sort(list(set().union(*nodes)))[0], max(map(len, nodes)))


@pytest.mark.parametrize(
    ("one", "other"),
    [("{}", "{:04}"), ("{}", "{}.0"), ("s{}", "s{:03}"), ("ab{}", "AB{}"), ("AC{}-1", "AC{}.1"), ("{}00000", "{}e+05")],
)
def test_many_ids_in_two_spellings_are_refused(one, other):
    with pytest.raises(InputError, match="9 objects would count as 18"):
        check(*([spelling.format(n) for n in range(1, 10)] for spelling in (one, other)))


def test_a_few_get_a_note():
    plain = [f"s{n}" for n in range(500)]
    assert check(plain, ["S0", "S1", "S2", *plain[3:]]) == [
        'Ids are text, so "S0" and "s0" count as two objects. Are they one?'
    ]


def test_ids_that_one_node_itself_tells_apart_are_not_refused():
    assert len(check(list("abcdefABCDEF"), list("abcz"))) == 1


def test_other_numbers_are_other_objects():
    assert check(["10", "100", "1.5", "-7", "1001", "2.05"], ["1", "1.50", "7", "101", "2.5"]) == []
