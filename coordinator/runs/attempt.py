"""One try at a run on one tree: context the nodes from the top down, then drive the method round by round."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Any

from treevote.coordinator.roster import Member
from treevote.progress import RoundBegan, Tell
from treevote.protocol.job import Options
from treevote.protocol.outcome import Outcome
from treevote.protocol.run import run
from treevote.protocol.tree import Round, Tree, advance
from treevote.runtime.branches import Audience, Branch, BranchRound, branch_rounds
from treevote.runtime.host import Host
from treevote.wire.codec import encode
from treevote.wire.endpoints import LinkServer
from treevote.wire.link import Link
from treevote.wire.messages import Assign, Child


class Attempt:
    """`members` are in preorder, and `parents` holds indices into them."""

    def __init__(self, host: Host, members: Sequence[Member], parents: Sequence[int | None]) -> None:
        self._host, self.members, self.parents = host, members, parents
        self.session = host.new_session()
        self.indices = {member.name: index for index, member in enumerate(members)}
        self.rounds = Counter[str]()  # by phase
        self._children: list[list[int]] = [[] for _ in members]
        self._sizes = [1] * len(members)
        for index in reversed(range(len(members))):
            if (parent := parents[index]) is not None:
                self._sizes[parent] += self._sizes[index]
                self._children[parent].append(index)
        self._is_assigned = [False] * len(members)
        self._top = Link(self.session, host.silence_s)

    async def drive(self, server: LinkServer, options: Options, tell: Tell) -> Outcome:
        """Raises `BranchError` if the top node fails. The others' failures come as reports, and cancel this."""
        everyone = range(len(self.members))
        branch = Branch(everyone, server.expect(self.members[0].key, self._top))
        self._assign(0)
        work: list[Any] = []

        def step(branch_round: BranchRound | None, data: bytes, number: int) -> BranchRound | Outcome:
            if branch_round is None:
                work.append(run(Tree(list(self.indices)), options))
            asked = advance(work[0], branch_round and branch_round.check(data))
            if not isinstance(asked, Round):
                return asked
            audience = Audience.of(everyone if asked.to is None else asked.to)
            return branch_rounds(number, asked.query, None, audience, [branch])[0]

        now = await self._host.compute(partial(step, None, b"", 1))
        while isinstance(now, BranchRound):
            self.rounds[now.query.phase] += 1
            tell(RoundBegan(now.round, now.query.phase))
            now.send()
            now = await self._host.compute(partial(step, now, await now.wait(), now.round + 1))
        return now

    def assign_children(self, index: int) -> None:
        """Only once their parent admits them, since a connection that was refused stays refused."""
        for child in reversed(self._children[index]):
            self._assign(child)

    def close(self) -> None:
        self._top.close(tell=False)

    def _assign(self, index: int) -> None:
        link, above = self.members[index].link, self.parents[index]
        if link and not self._is_assigned[index]:
            self._is_assigned[index] = True
            parent = None if above is None else (self.members[above].address, self.members[above].key)
            children = [Child(self.members[child].key, self._sizes[child]) for child in reversed(self._children[index])]
            link.send(encode(Assign(self.session, index, parent, children)))
