"""One run: every node takes its snapshot, then attempts follow one another until a tree holds to the end.

An attempt that fails costs the run a node or a link, so a run always ends. A dropped node stays out.
"""

import asyncio
import logging
from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial

import msgspec

from treevote.coordinator.roster import Gone, Member, MemberNews, Roster
from treevote.coordinator.runs.attempt import Attempt
from treevote.coordinator.runs.traffic import TrafficMeter
from treevote.coordinator.topology.plan import Edge, Plan, Topology, plan
from treevote.errors import InputError, RunError
from treevote.phrases import listed
from treevote.progress import LinkAvoided, NodeDropped, RunEvent, Tell
from treevote.protocol.handover import default_quorum
from treevote.protocol.job import Options
from treevote.protocol.outcome import Exclusion, Outcome
from treevote.protocol.run import check_options
from treevote.protocol.steps.roll_call import check_quorum
from treevote.runtime.branches import BranchError
from treevote.runtime.host import Host
from treevote.windows.length import agreed_length
from treevote.wire.codec import encode
from treevote.wire.endpoints import LinkServer
from treevote.wire.messages import Busy, Counted, EndAttempt, EndRun, Fault, Join, Moved, Prepare, Prepared, Seated

_MAX_RETURNS = 2  # of a node that restarts while it takes its snapshot, or moves during an attempt

log = logging.getLogger(__name__)


class Run:
    def __init__(
        self,
        host: Host,
        roster: Roster,
        server: LinkServer,
        options: Options,
        topology: Topology,
        tell: Tell,
    ) -> None:
        self._host, self._roster, self._server, self._tell = host, roster, server, tell
        self._options, self._topology = options, topology
        self._enrolled = dict(roster.members)
        self._present = {member.name: member for member in roster.online}
        self._dropped = {name: "offline" for name in self._enrolled if name not in self._present}
        self._broken: set[Edge] = set()  # in this run, whatever a later look at them finds
        self._suspects: list[int] = []  # nodes whose link to their parent failed in this attempt
        self._returns = Counter[str]()
        self._prepare = Prepare(0, options.snapshot_request)
        self._proposals_ms: dict[str, int] = {}
        self._attempt: Attempt | None = None
        self._driving: asyncio.Task[Outcome | None] | None = None
        self._refusal: InputError | None = None
        self._awaited: set[str] = set()
        self._all_answered = asyncio.Event()
        self._busy: set[str] = set()
        self._is_preparing = True
        self._meter = TrafficMeter(member.link for member in self._present.values())
        self.tree: Plan | None = None
        self.model_id = 0  # under which the nodes keep what the last attempt taught them
        self.lacking_models: set[str] = set()  # the nodes that could not store that

    async def conduct(self, min_nodes: int | None, complete: Callable[[Options], Options] | None = None) -> Outcome:
        """`min_nodes` defaults to a majority of the enrolled nodes, other than relays.

        `complete` may block. It is given the options once the length of the windows is known.
        """
        check_options(self._options, self._enrolled)
        started_at = asyncio.get_running_loop().time()
        unsubscribe = self._roster.news.subscribe(self._hear)
        try:
            for member in self._present.values():
                member.alert()
            options = self._options
            if options.period and not options.period.window_ms:
                await self._ask_to_prepare(options)
                period = msgspec.structs.replace(options.period, window_ms=self._agreed_length())
                options = msgspec.structs.replace(options, period=period)
            if complete and options.period:
                options = await self._host.compute(partial(complete, options))
            await self._ask_to_prepare(options)
            self._is_preparing = False
            if min_nodes is None:
                min_nodes = default_quorum(sum(not member.is_relay for member in self._enrolled.values()))
            options = msgspec.structs.replace(options, min_nodes=max(min_nodes, options.min_nodes))
            outcome = None
            while outcome is None:
                outcome = await self._try(options)
        finally:
            unsubscribe()
            if self._attempt:
                self._attempt.close()
            for member in self._roster.online:
                if member.link:
                    member.link.send(encode(EndRun()))
                    member.rest()
        return msgspec.structs.replace(outcome, seconds=asyncio.get_running_loop().time() - started_at)

    def waiting_for(self) -> str:
        """Whom the run is held up by, if that is known."""
        if self._is_preparing and self._awaited:
            return f"the labels of {listed(sorted(self._awaited))}"
        if self._awaited:
            return f"an answer from {listed(sorted(self._awaited))}"
        if quiet := [name for name, member in self._present.items() if member.quiet_s > self._host.silence_s / 2]:
            return f"an answer from {listed(sorted(quiet))}"
        return f"{listed(sorted(self._busy))} to finish computing" if self._busy else ""

    async def _ask_to_prepare(self, options: Options) -> None:
        self._prepare = Prepare(self._host.new_session(), options.snapshot_request)
        await self._canvass(list(self._present.values()), encode(self._prepare))

    def _agreed_length(self) -> int:
        if proposals_ms := [each for name, each in self._proposals_ms.items() if each and name in self._present]:
            return agreed_length(proposals_ms)
        self._check_enough(self._present, self._dropped, 1)
        raise RunError("No node has a log from which to choose the length of the windows.")

    async def _try(self, options: Options) -> Outcome | None:
        if (tree := await self._plan(options)) is None:
            return None
        left_out = self._dropped | dict.fromkeys(tree.unreachable, "unreachable from the top node")
        self._check_enough(tree.names, left_out, options.min_nodes)

        self._attempt = attempt = Attempt(self._host, [self._present[name] for name in tree.names], tree.parents)
        self.model_id = attempt.session
        self._driving = driving = asyncio.create_task(self._drive(attempt, options))
        try:
            await asyncio.wait([driving])
        finally:
            driving.cancel()
        if self._refusal:
            raise self._refusal
        outcome = None if driving.cancelled() else driving.result()

        # This also tells a dead node from a broken link: both ends of a link that is to blame still answer.
        survivors = [member for member in attempt.members if member.name in self._present]
        await self._canvass(survivors, encode(EndAttempt(attempt.session)))
        attempt.close()
        self._attempt = None
        self._busy.clear()
        if outcome is None:
            self._blame_links(attempt)
            self._meter.abandon()
            return None
        self.lacking_models = self._meter.lacking_models()
        left_out |= dict.fromkeys(self._topology.mentioned - self._enrolled.keys(), "never joined")
        excluded = [*outcome.excluded, *(Exclusion(*pair) for pair in left_out.items())]
        return msgspec.structs.replace(
            outcome,
            excluded=sorted(excluded, key=lambda exclusion: exclusion.name),
            traffic=self._meter.traffic(tree, attempt.rounds),
            notes=[*outcome.notes, *self._meter.warnings()],
        )

    async def _plan(self, options: Options) -> Plan | None:
        """A tree whose every link has been tried. None if something was learnt that calls for another."""
        reachability, root = self._roster.reachability, self._topology.root
        self._check_enough(self._present, self._dropped, options.min_nodes)
        await reachability.settle(list(self._present.values()))
        before = len(self._dropped), self._returns.total()
        lost = [root] if root is not None and root in self._dropped else []
        obstacles = reachability.obstacles(self._broken)
        self.tree = tree = await self._host.compute(
            partial(plan, self._topology, list(self._present), options.seed, obstacles, lost)
        )
        links = [(self._enrolled[child], self._enrolled[parent]) for child, parent in tree.edges]
        failed = await reachability.verify(links)
        for child, parent in failed:
            self._avoid(child, parent)
        return None if failed or before != (len(self._dropped), self._returns.total()) else tree

    def _avoid(self, child: Member, parent: Member) -> None:
        if child.name in self._present and parent.name in self._present:
            self._broken.add((child.name, parent.name))
            self._say(LinkAvoided(child.name, child.cannot_reach(parent)))

    async def _drive(self, attempt: Attempt, options: Options) -> Outcome | None:
        try:
            return await attempt.drive(self._server, options, self._tell)
        except BranchError as error:
            if error.is_malformed:
                self._drop(attempt.members[error.index], f"sent a bad message ({error})")
            else:
                self._suspects.append(error.index)
            return None

    def _check_enough(self, names: Iterable[str], left_out: dict[str, str], min_nodes: int) -> None:
        """The roll call would find the same, but knows nothing of the nodes that are not in the tree."""
        if not self._enrolled:
            raise RunError("No node has joined. Start some, or wait for them with --wait-for N.")
        data = {name: self._enrolled[name].data for name in names}
        unable = {
            name: each.words if each else "starting" for name, each in data.items() if not (each and each.can_vote)
        }
        check_quorum(len(data) - len(unable), len(self._enrolled), min_nodes, left_out | unable)

    async def _canvass(self, members: Iterable[Member], message: bytes) -> None:
        """Send each member a message, and wait until each has answered or been dropped."""
        for member in members:
            self._ask(member, message)
        while self._awaited:
            self._all_answered.clear()
            await self._all_answered.wait()

    def _ask(self, member: Member, message: bytes) -> None:
        if member.link:
            self._awaited.add(member.name)
            member.link.send(message)

    def _answered(self, member: Member) -> None:
        self._awaited.discard(member.name)
        if not self._awaited:
            self._all_answered.set()

    def _hear(self, heard: MemberNews) -> None:
        member, news = heard
        name, attempt = member.name, self._attempt
        if isinstance(news, Join) and self._enrolled.get(name) is member:
            self._hear_return(member)
        elif self._present.get(name) is not member:
            return
        elif isinstance(news, Gone):
            self._drop(member, news.how)
        elif isinstance(news, Moved) and not self._is_preparing:
            self._hear_move(member)
        elif isinstance(news, Prepared) and news.run == self._prepare.run and self._is_preparing:
            self._proposals_ms[name] = news.window_ms
            self._answered(member)
        elif isinstance(news, Seated | Busy | Fault | Counted) and attempt and news.attempt == attempt.session:
            self._hear_of_attempt(attempt, attempt.indices.get(name), news)

    def _hear_return(self, member: Member) -> None:
        """A node that joins again has lost its snapshot, so it can take part only if no attempt has begun."""
        self._returns[member.name] += 1
        if self._is_preparing and self._returns[member.name] <= _MAX_RETURNS:
            self._dropped.pop(member.name, None)
            self._present[member.name] = member
            self._meter.watch(member.link)
            member.alert()
            self._ask(member, encode(self._prepare))
        else:
            self._drop(member, "restarted")

    def _hear_move(self, member: Member) -> None:
        """It has kept its snapshot, but its tree links went the old way."""
        self._returns[member.name] += 1
        if self._returns[member.name] > _MAX_RETURNS:
            self._drop(member, "kept changing its route")
        elif self._attempt and member.name in self._attempt.indices:
            self._abort()

    def _hear_of_attempt(self, attempt: Attempt, index: int | None, news: Seated | Busy | Fault | Counted) -> None:
        if index is None:
            return
        member, is_live = attempt.members[index], self._is_driving
        if isinstance(news, Counted) and not is_live:
            self._meter.enter(member.name, news)
            self._suspects += [index] * news.is_cut_off
            self._answered(member)
        elif isinstance(news, Seated) and is_live:
            attempt.assign_children(index)
        elif isinstance(news, Busy):
            (self._busy.add if news.is_busy else self._busy.discard)(member.name)
        elif isinstance(news, Fault) and is_live:
            self._judge(attempt, index, news)

    def _judge(self, attempt: Attempt, index: int, fault: Fault) -> None:
        reporter, culprit = attempt.members[index], fault.culprit
        is_child = culprit is not None and culprit < len(attempt.members) and attempt.parents[culprit] == index
        neighbour = attempt.parents[index] if culprit is None else culprit if is_child else None
        if fault.kind == "bad input":
            self._refusal = InputError(f"{reporter.name}: {fault.detail}")
        elif fault.kind == "silent" and (culprit is None or is_child):
            self._suspects.append(index if culprit is None else culprit)
        elif fault.kind == "malformed" and neighbour is not None:
            self._drop(attempt.members[neighbour], f"sent {reporter.name} a bad message ({fault.detail})")
        else:
            self._drop(reporter, f"failed ({fault.detail})")
        self._abort()

    def _blame_links(self, attempt: Attempt) -> None:
        suspects, self._suspects = self._suspects, []
        for index in dict.fromkeys(suspects):
            child, above = attempt.members[index], attempt.parents[index]
            if child.name not in self._present:
                continue
            if above is None:
                self._drop(child, "could not keep its tree link to the coordinator")
            elif (parent := attempt.members[above]).name in self._present:
                self._roster.reachability.broke(child, parent)
                self._avoid(child, parent)

    @property
    def _is_driving(self) -> bool:
        return self._driving is not None and not self._driving.done() and not self._driving.cancelling()

    def _abort(self) -> None:
        if self._driving:
            self._driving.cancel()

    def _drop(self, member: Member, how: str) -> None:
        if self._present.pop(member.name, None):
            attempt = self._attempt
            number = attempt.rounds.total() if attempt else 0
            self._dropped[member.name] = f"{how} during round {number}" if number else f"{how} before the first round"
            self._say(NodeDropped(member.name, self._dropped[member.name]))
            self._answered(member)
            if attempt and member.name in attempt.indices and self._driving is not asyncio.current_task():
                self._abort()

    def _say(self, news: RunEvent) -> None:
        log.warning("%s", news)
        self._tell(news)
