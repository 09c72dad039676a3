from datetime import UTC, timedelta, timezone

import numpy as np
import pytest
from msgspec.structs import replace

from tests.made_up_logs import DAY, WINDOW_MS, lasting_states, learn, sensor
from treevote.ensemble.windows import window_ids
from treevote.protocol.sentences import sentences


def since_2026(outcome):
    return replace(outcome, ids=window_ids(20_454 * DAY + np.arange(len(outcome.labels)), WINDOW_MS))


def test_a_sentence_gives_the_telling_columns_the_usual_hours_and_the_length():
    random, hours = np.random.default_rng(0), np.arange(7 * DAY) % DAY // 4
    truth = ((hours >= 9) & (hours < 17)).astype(int)
    first = np.column_stack([20 * truth + random.standard_normal(len(truth)), random.standard_normal(len(truth))])
    outcome, _ = learn([first, np.column_stack([random.standard_normal(len(truth)), -first[:, 0]])], k=2)
    outcome = since_2026(outcome)
    assert sentences(outcome, UTC) == {
        0: "Low column 1; high column 2. Usually 17:00 to 09:00 UTC, and lasts about 16 h.",
        1: "High column 1; low column 2. Usually 09:00 to 17:00 UTC, and lasts about 8 h.",
    }
    assert "Usually 11:00 to 19:00 EET" in sentences(outcome, timezone(timedelta(hours=2), "EET"))[1]


def test_a_state_that_keeps_no_hours_is_given_none_and_like_names_get_their_node():
    random = np.random.default_rng(0)
    truth = lasting_states(random, 7 * DAY, length=3)
    for words in sentences(since_2026(learn([sensor(random, truth) for _ in range(2)], k=2)[0])).values():
        assert "column 1 on n1" in words
        assert "Usually" not in words


def test_elapsed_time_has_no_usual_hours():
    truth = (np.arange(7 * DAY) % DAY < 32).astype(int)
    outcome, _ = learn([sensor(np.random.default_rng(0), truth)], k=2)
    assert sentences(outcome, UTC)[1].endswith(". Lasts about 8 h.")


@pytest.mark.parametrize("cycle_h", [2, 8, 12])
def test_a_state_that_comes_round_several_times_a_day_has_no_usual_hours(cycle_h):
    truth = np.arange(7 * DAY) // (2 * cycle_h) % 2
    outcome, _ = learn([sensor(np.random.default_rng(0), truth)], k=2)
    assert ["Usually" in words for words in sentences(since_2026(outcome), UTC).values()] == [False, False]


def test_a_busy_hour_is_not_usual_if_most_of_the_state_is_elsewhere():
    day, hour = np.divmod(np.arange(7 * DAY) // 4, 24)
    truth = ((hour == 9) | ((day + hour) % 7 == 0)).astype(int)
    outcome, _ = learn([sensor(np.random.default_rng(0), truth)], k=2)
    assert "Usually" not in sentences(since_2026(outcome), UTC)[1]
