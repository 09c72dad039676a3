import logging
import subprocess
import sys
from collections import Counter

import pytest

from treevote.simulation.trial import Trial, TrialError
from treevote.wire.link import Link


@pytest.mark.slow
def test_fifty_seeds_give_no_hang_and_no_wrong_result():
    endings = Counter(Trial.draw(seed).run() for seed in range(50))
    assert min(endings[ending] for ending in ("heard every node", "left nodes out", "failed, and said why")) >= 3


def test_a_link_that_keeps_repeats_is_caught(monkeypatch):
    def keep_repeats(link, sequence):
        return max(sequence, link._n_received)

    monkeypatch.setattr(Link, "_place", keep_repeats)
    with pytest.raises(TrialError):  # noqa: PT012
        for seed in range(100):
            Trial.draw(seed).run()


@pytest.mark.slow
def test_a_seed_replays_to_the_millisecond_in_another_process(caplog):
    seed = next(seed for seed in range(100) if len((t := Trial.draw(seed)).faults) == 3 and t.weather.loss)
    command = [sys.executable, "-m", "treevote.simulation.stress", "--replay", str(seed)]
    first, second = (subprocess.run(command, capture_output=True, text=True, check=True).stdout for _ in range(2))
    assert first == second
    with caplog.at_level(logging.INFO, "treevote"):
        Trial.draw(seed).run()
    assert [line[11:] for line in first.splitlines()[1:-1]] == caplog.messages != []
