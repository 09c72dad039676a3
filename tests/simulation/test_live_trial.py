import numpy as np
import pytest
from msgspec.structs import replace

from treevote.coordinator import service
from treevote.coordinator.live import takeover
from treevote.coordinator.store import live, store
from treevote.simulation.faults import Crash
from treevote.simulation.fleet import Site
from treevote.simulation.live_faults import Command, Rotate, WrongDates, learning
from treevote.simulation.live_trial import LiveTrial
from treevote.simulation.network import Weather
from treevote.simulation.trial import TrialError
from treevote.wire.messages import UseRun


def story(*faults, has_files=False):
    """The faults strike 20 s apart."""
    timed = [(20 * place + 1, fault) for place, fault in enumerate(faults)]
    return LiveTrial(0, {"a": 1, "b": 2}, has_files, Weather(), Site(), timed)


@pytest.mark.slow
def test_two_dozen_seeds_keep_every_promise():
    assert {LiveTrial.draw(seed).run() for seed in range(24)} == {"caught up"}


RARE = {
    1321: "a window that is stored but not yet announced",
    1478: "a window pruned and learnt anew between two looks",
    3014: "an earlier model taken up again under a wrong clock",
    3753: "a log emptied, and then rotated while its node is down",
    4972: "a few rows dated under a minute ahead",
}


@pytest.mark.parametrize("seed", RARE, ids=RARE.values())
def test_a_rare_turn_of_events_breaks_no_promise(seed):
    assert LiveTrial.draw(seed).run() == "caught up"


def test_a_followed_file_outlasts_wrong_dates_and_each_kind_of_rotation():
    rotations = Rotate("a", "copytruncate", 15), Rotate("a", "compress", 15), Rotate("b", "rename", 0)
    assert story(WrongDates("a", 3e6), *rotations, Command(learning()), has_files=True).run() == "caught up"


def skip_what_was_missed(original):
    def add_votes(self, node, first, stop, ratings):
        return original(self, node, first, stop, ratings * (np.arange(len(ratings)) == len(ratings) - 1)[:, None])

    return add_votes


def clear_the_timeline(original):
    return lambda db, *rest: (db.execute("DELETE FROM timeline"), original(db, *rest))


def take_over_always(original):
    return lambda store, number, request, *rest: original(store, number, replace(request, live=True), *rest)


def ignore_the_quorum(original):
    return lambda db, rows, _: original(db, rows, 0)


def name_no_cause(original):
    async def live_status(*arguments):
        return (await original(*arguments))[0], [], {}

    return live_status


GOING_BACK = [Crash("b", 1), Command(learning()), Crash("a", 40), Command(UseRun(1))]
PLANTED = [
    (live.LiveStore, "add_votes", skip_what_was_missed, [Crash("a", 40)], "no fault would have given"),
    (store, "enter_run", clear_the_timeline, [Command(learning(window_ms=20_000))], "was not pruned"),
    (takeover, "conclude", take_over_always, [Command(learning(2, live=False))], "no run went live"),
    (live, "write_windows", ignore_the_quorum, GOING_BACK, "quorum"),
    (service, "live_status", name_no_cause, [Crash("a", 70)], "names no cause"),
]


@pytest.mark.parametrize(("owner", "name", "spoil", "faults", "words"), PLANTED, ids=[p[2].__name__ for p in PLANTED])
def test_a_planted_fault_is_caught_in_a_story_that_passes_without_it(monkeypatch, owner, name, spoil, faults, words):
    assert story(*faults).run() == "caught up"
    monkeypatch.setattr(owner, name, spoil(getattr(owner, name)))
    with pytest.raises(TrialError, match=words):
        story(*faults).run()
