from datetime import timedelta, timezone

import numpy as np

from tests.made_up_logs import DAY, lasting_states, learn, sensor
from treevote.protocol.sentences import sentences


def test_a_sentence_gives_the_telling_columns_the_usual_hours_and_the_length():
    random, hours = np.random.default_rng(0), np.arange(7 * DAY) % DAY // 4
    truth = ((hours >= 9) & (hours < 17)).astype(int)
    first = np.column_stack([20 * truth + random.standard_normal(len(truth)), random.standard_normal(len(truth))])
    outcome, _ = learn([first, np.column_stack([random.standard_normal(len(truth)), -first[:, 0]])], k=2)
    assert sentences(outcome) == {
        0: "Low column 1; high column 2. Usually 17:00 to 09:00 UTC, and lasts about 16 h.",
        1: "High column 1; low column 2. Usually 09:00 to 17:00 UTC, and lasts about 8 h.",
    }
    assert "Usually 11:00 to 19:00 EET" in sentences(outcome, timezone(timedelta(hours=2), "EET"))[1]


def test_a_state_that_keeps_no_hours_is_given_none_and_like_names_get_their_node():
    random = np.random.default_rng(0)
    truth = lasting_states(random, 7 * DAY, length=3)
    for words in sentences(learn([sensor(random, truth) for _ in range(2)], k=2)[0]).values():
        assert "column 1 on n1" in words
        assert "Usually" not in words
