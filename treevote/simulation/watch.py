"""What must hold of a simulated live fleet all along: its history is safe, and nothing stalls without a named cause."""

import asyncio
from typing import NamedTuple

from treevote.coordinator.status import Cause, RunRequest
from treevote.coordinator.store.records import LivePlan
from treevote.simulation.fleet import COORDINATOR, Fleet
from treevote.simulation.live_faults import Command, LiveFault
from treevote.simulation.trial import TrialError
from treevote.views.decision import UNDECIDED
from treevote.wire.messages import PruneWindows, UseRun

_LOOK_S = 2
_ANNOUNCED_S = 1  # after it is stored, a window is shown within this time
_STALLED_WINDOWS = 5
_NEVER_BY_CHANCE = {Cause.CLOCK, Cause.NO_MODEL, Cause.COORDINATOR_CLOCK, Cause.COORDINATOR_DISK}


class _Stored(NamedTuple):
    plan: LivePlan
    states: list[int]
    windows: dict[tuple[int, int], tuple[int, int]]  # the cluster and the voters, by start and end
    places: dict[str, int]


class Watch:
    """Its methods raise `TrialError`."""

    def __init__(self, fleet: Fleet, faults: list[LiveFault]) -> None:
        requests = [fault.request for fault in faults if isinstance(fault, Command)]
        self.pruned_ms = max((each.before_ms for each in requests if isinstance(each, PruneWindows)), default=0)
        self._n_takeovers = sum(isinstance(r, UseRun) or (isinstance(r, RunRequest) and r.live) for r in requests)
        self._fleet = fleet
        self._deleted: set[int] = set()  # the starts of the windows deleted since the last look
        with fleet.store.database.transaction() as db:
            db.create_function("note_deletion", 1, self._deleted.add)
            db.execute("CREATE TRIGGER watch AFTER DELETE ON timeline BEGIN SELECT note_deletion(old.start_ms); END")
        self._seen = self._read()
        # When each node last moved on, and under None, when a window was last decided.
        self._moved_s: dict[str | None, float] = dict.fromkeys([*fleet.sources, None], fleet.network.now())

    async def look(self) -> LivePlan:
        """Wait a moment, and hold the store to what it was."""
        await asyncio.sleep(_LOOK_S)
        before, self._seen = self._seen, self._read()
        self._check_history(before, self._seen)
        await self._check_causes(before, self._seen)
        return self._seen.plan

    async def check_recovery(self, healed_ms: float) -> None:
        """Once all nodes have caught up, `status` blames no fault that is over, and shows a window of the present."""
        await asyncio.sleep(_ANNOUNCED_S)
        status, now_ms = await self._fleet.coordinator.service.status(), 1000 * self._fleet.network.now()
        if stale := [stall.words for stall in status.stalls if stall.cause in _NEVER_BY_CHANCE]:
            raise TrialError(f"`status` names a cause that is gone: {stale[0]}")
        assert status.live is not None
        shown_ms = status.live.current.start_ms if status.live.current else 0
        is_due = any(
            healed_ms < start < now_ms and row[0] != UNDECIDED for (start, _), row in self._seen.windows.items()
        )
        if shown_ms > now_ms or (is_due and shown_ms < healed_ms - 2 * status.live.window_ms):
            raise TrialError(f"the current window is {(shown_ms - now_ms) / 1000:.0f} s from now")

    def _check_history(self, before: _Stored, after: _Stored) -> None:
        plan, is_same_run = after.plan, _is_same_run(before, after)
        self._n_takeovers -= not is_same_run
        if self._n_takeovers < 0 or (is_same_run and after.states != before.states):
            raise TrialError("the live states changed, though no run went live")
        for (start_ms, end_ms), (cluster, voters) in before.windows.items() - after.windows.items():
            # A run may have stored a window anew since it was pruned.
            if (row := after.windows.get((start_ms, end_ms))) is None or start_ms in self._deleted:
                if end_ms > self.pruned_ms:
                    raise TrialError("a stored window is gone, and was not pruned")
            elif is_same_run and start_ms < plan.first * plan.window_ms:
                raise TrialError("a learnt window changed, though no run went live")
            elif row[1] < plan.rule.quorum and (cluster != UNDECIDED or row[1] < voters):
                raise TrialError("a stored window gave way to one with fewer voters than the quorum")
        self._deleted.clear()

    async def _check_causes(self, before: _Stored, after: _Stored) -> None:
        now_s, window_s = self._fleet.network.now(), after.plan.window_ms / 1000
        moved: list[str | None] = [name for name, _ in after.places.items() - before.places.items()]
        if any(cluster != UNDECIDED for _, (cluster, _) in after.windows.items() - before.windows.items()):
            moved.append(None)
        is_off = COORDINATOR not in self._fleet.daemons
        self._moved_s |= dict.fromkeys(self._moved_s if is_off or not _is_same_run(before, after) else moved, now_s)
        if stalled := [who for who, at_s in self._moved_s.items() if now_s - at_s > _STALLED_WINDOWS * window_s]:
            stalls = (await self._fleet.coordinator.service.status()).stalls
            named = {stall.node for stall in stalls if stall.cause is not Cause.TOO_FEW_VOTERS}
            for who in stalled:
                self._moved_s[who] += window_s
                if not (named & {who, None} if who else stalls) and self._read() == after:
                    raise TrialError(f"{who or 'the timeline'} is stalled, and `status` names no cause")

    def _read(self) -> _Stored:
        store = self._fleet.store
        plan, found = store.live.plan(), store.timeline.between()
        assert plan is not None
        spans = zip(found.starts_ms.tolist(), (found.starts_ms + found.lengths_ms).tolist(), strict=True)
        rows = zip(found.clusters.tolist(), found.voters.tolist(), strict=True)
        return _Stored(plan, [*store.timeline.states()], dict(zip(spans, rows, strict=True)), store.live.places())


def _is_same_run(one: _Stored, other: _Stored) -> bool:
    return (one.plan.run, one.plan.earlier_run) == (other.plan.run, other.plan.earlier_run)
