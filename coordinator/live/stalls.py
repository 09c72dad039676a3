"""What `status` says of live labelling: why a node casts no vote, and why windows get no state."""

from collections import defaultdict
from functools import partial

import numpy as np

from treevote.coordinator.live.labelling import LiveLabelling
from treevote.coordinator.roster import Member, Roster
from treevote.coordinator.status import Cause, LiveStatus, Stall
from treevote.coordinator.store.store import Store
from treevote.ensemble.windows import is_elapsed
from treevote.phrases import counted, duration, listed
from treevote.protocol.timeline import time_text
from treevote.report.timeline import moment
from treevote.runtime.host import Host
from treevote.views.decision import MEMORY, UNDECIDED, UNFAMILIAR, Seen

# It is time to learn again when this share of the latest windows is unfamiliar, and they are no mere blip.
_LATEST_WINDOWS, _STALE_SHARE, _STALE_WINDOWS = 100, 0.2, 5
_LATE_WINDOWS, _LATE_MS = 3, 10_000
_PUZZLING_WINDOWS = 3  # unfamiliar ones in a row, for which a node is named


def silent_windows(window_ms: int) -> int:
    """After so many windows with no vote a node is silent, and after so many with no state the last is not current."""
    return max(_LATE_WINDOWS, -(-_LATE_MS // window_ms))


async def live_status(
    host: Host, store: Store, roster: Roster, live: LiveLabelling
) -> tuple[LiveStatus | None, list[Stall], dict[str, str]]:
    """The status, the stalls, and for each node in touch that has one, its problem as a clause."""
    if (plan := live.plan) is None:
        return None, [], {}
    latest = await host.compute(partial(store.timeline.between, plan.first * plan.window_ms, None, _LATEST_WINDOWS))
    n_unfamiliar = int(np.count_nonzero(latest.clusters == UNFAMILIAR))
    share = n_unfamiliar / max(int(np.count_nonzero(latest.clusters != UNDECIDED)), 1)
    is_stale = share >= _STALE_SHARE and n_unfamiliar >= _STALE_WINDOWS
    status = LiveStatus(plan.run, plan.window_ms, live.current, share, is_stale, plan.earlier_run)

    votes = defaultdict[str, dict[int, int]](dict)
    for number, node, rating in await host.compute(partial(store.live.ratings, None, MEMORY)):
        votes[node][number] = rating[0]
    newest = max((max(own) for own in votes.values()), default=plan.first - 1)
    # Logs of elapsed seconds have only one another to be measured by.
    due = newest + 1 if is_elapsed(newest * plan.window_ms) else live.clocks.now_ms() // plan.window_ms
    overdue = due - silent_windows(plan.window_ms)
    puzzled = {
        node
        for node, own in votes.items()
        if [*own.values()][-_PUZZLING_WINDOWS:] == [Seen.UNFAMILIAR] * _PUZZLING_WINDOWS
    }

    stalls, clauses = [], {}
    for name in sorted(set(roster.voters) - set(plan.unwanted)):
        if found := _why_no_vote(roster.members[name], live, max(votes.get(name) or [plan.first - 1]) < overdue):
            stalls.append(Stall(found[0], name, f"{name} does not vote live: {found[1]}."))
            clauses[name] = "" if found[0] is Cause.OFFLINE else found[1]
        elif name in puzzled and 2 * len(puzzled) <= len(votes):
            clauses[name] = "it finds every window unfamiliar, and the others do not. Has a sensor or its unit changed"
            stalls.append(Stall(Cause.UNFAMILIAR, name, f"{name}{clauses[name].removeprefix('it')}?"))

    missing = [each.node or "" for each in stalls if each.cause is not Cause.UNFAMILIAR]
    n_voting = len(plan.rule.weights.keys() - missing)
    closed = latest.only(latest.starts_ms <= overdue * plan.window_ms)
    if len(closed) and (latest.clusters[len(closed) - 1 :] == UNDECIDED).all():
        n_voting = min(n_voting, int(closed.voters[-1]))
    if n_voting < plan.rule.quorum:
        way_out = f"Mend {listed(missing)}" if missing else "The logs have gaps: choose a longer --window"
        words = (
            f"New windows get no state: they have {counted(n_voting, 'voter')}, and need {plan.rule.quorum}. "
            f"{way_out}, or learn again with a lower --min-nodes."
        )
        stalls.append(Stall(Cause.TOO_FEW_VOTERS, None, words))
    if offset_s := live.clocks.shared_offset_s:
        words = f"The coordinator's clock is {_offset(-offset_s)} its nodes' clocks, which agree. Set it right."
        stalls.append(Stall(Cause.COORDINATOR_CLOCK, None, words))
    return status, stalls, clauses


def _why_no_vote(member: Member, live: LiveLabelling, is_silent: bool) -> tuple[Cause, str] | None:
    if not member.is_answering:
        return Cause.OFFLINE, "it is offline"
    if member.name in live.clocks.wrong_from_ms:
        return (
            Cause.CLOCK,
            f"its clock is {_offset(member.clock_offset_s or 0)} the coordinator's, which is over half a window",
        )
    if said := live.complaints.get(member.name):
        return Cause.NO_MODEL if said.lacks_model else Cause.LOG, said.reason
    if is_silent and not live.store_problem:
        newest = "" if member.newest_ms is None else f", and its newest row is {_when(member.newest_ms)}"
        return Cause.SILENT, f"its log has no reading in the latest windows{newest}"
    return None


def _when(at_ms: int) -> str:
    return f"at {moment(at_ms, 1000)} elapsed" if is_elapsed(at_ms) else f"of {time_text(at_ms)}"


def _offset(offset_s: float) -> str:
    return f"{duration(abs(offset_s))} {'ahead of' if offset_s > 0 else 'behind'}"
