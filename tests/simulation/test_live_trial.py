import numpy as np
import pytest

from treevote.coordinator.store.live import LiveStore
from treevote.simulation.live_trial import LiveTrial
from treevote.simulation.trial import TrialError


@pytest.mark.slow
def test_twenty_seeds_give_the_timeline_that_no_fault_would():
    assert {LiveTrial.draw(seed).run() for seed in range(20)} == {"caught up"}


@pytest.mark.slow
def test_a_coordinator_that_lets_nodes_skip_what_they_missed_is_caught(monkeypatch):
    def add_only_the_last(self, node, first, stop, ratings):
        return add_votes(self, node, first, stop, ratings * (np.arange(len(ratings)) == len(ratings) - 1)[:, None])

    add_votes = LiveStore.add_votes
    monkeypatch.setattr(LiveStore, "add_votes", add_only_the_last)
    with pytest.raises(TrialError, match="no fault would have given"):
        [LiveTrial.draw(seed).run() for seed in range(40)]
