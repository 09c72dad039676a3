import pytest

from treevote.coordinator.live.labelling import LiveLabelling
from treevote.simulation.live_trial import LiveTrial
from treevote.simulation.trial import TrialError


@pytest.mark.slow
def test_forty_seeds_give_the_timeline_that_no_fault_would():
    assert {LiveTrial.draw(seed).run() for seed in range(40)} == {"caught up"}


@pytest.mark.slow
def test_a_coordinator_that_lets_nodes_skip_what_they_missed_is_caught(monkeypatch):
    def follow_from_now(self, member):
        if self.plan:
            self._places[member.name] = self._host.now_ms() // self.plan.window_ms
        follow(self, member)

    follow = LiveLabelling._follow
    monkeypatch.setattr(LiveLabelling, "_follow", follow_from_now)
    with pytest.raises(TrialError, match="no fault would have given"):
        [LiveTrial.draw(seed).run() for seed in range(40)]
