import pytest

from treevote.windows.length import agreed_length, proposed_length

SECOND, MINUTE, HOUR, DAY = 1_000, 60_000, 3_600_000, 86_400_000


@pytest.mark.parametrize(
    ("span_ms", "step_ms", "length_ms"),
    [
        (3 * MINUTE, 20, 500),
        (HOUR, 20, 2 * SECOND),
        (MINUTE, 1, 50),
        (HOUR, SECOND, 15 * SECOND),
        (21 * DAY, 30 * SECOND, 5 * MINUTE),
        (365 * DAY, SECOND, 5 * MINUTE),
        (21 * DAY, 5 * MINUTE + 900, 5 * MINUTE),
        (90 * DAY, 15 * MINUTE, 15 * MINUTE),
        (365 * DAY, HOUR, HOUR),
        (3_650 * DAY, 30 * DAY, 7 * DAY),
        (0, 0, 1),
    ],
)
def test_the_length_is_round_holds_a_row_and_is_short_enough_to_act_on(span_ms, step_ms, length_ms):
    assert proposed_length(span_ms, step_ms) == length_ms


def test_one_odd_log_does_not_set_the_length_for_all():
    assert agreed_length([HOUR, 5 * MINUTE, 200, 5 * MINUTE, MINUTE]) == 5 * MINUTE


def test_of_two_logs_the_slower_sets_the_length():
    assert agreed_length([MINUTE, 200]) == agreed_length([200, MINUTE]) == MINUTE
