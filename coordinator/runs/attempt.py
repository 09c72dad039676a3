"""One try at a run on one tree: assign the nodes from the top down, then drive the method round by round."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

from treevote.coordinator.roster import Member
from treevote.progress import RoundBegan, Tell
from treevote.protocol import tree_shape
from treevote.protocol.job import Options
from treevote.protocol.outcome import Outcome
from treevote.protocol.query import Query
from treevote.protocol.run import run
from treevote.protocol.tree import Round, Tree, advance
from treevote.runtime.branches import Audience, Branch, BranchRound, branch_rounds
from treevote.runtime.host import Host
from treevote.wire.codec import encode
from treevote.wire.endpoints import LinkServer
from treevote.wire.link import Link
from treevote.wire.messages import Assign, Child


class _Round(NamedTuple):
    number: int
    query: Query[Any]
    parts: list[BranchRound]

    def merge(self, arrived: list[bytes]) -> Any:
        replies = [part.check(data) for part, data in zip(self.parts, arrived, strict=True)]
        return replies[0] if len(replies) == 1 else self.query.merge(replies)


class Attempt:
    """`members` are in preorder, and `parents` holds indices into them."""

    def __init__(self, host: Host, members: Sequence[Member], parents: Sequence[int | None]) -> None:
        self._host, self.members, self.parents = host, members, parents
        self.session = host.new_session()
        self.indices = {member.name: index for index, member in enumerate(members)}
        self.rounds = Counter[str]()  # by phase
        self._children = tree_shape.children(parents)
        self._sizes = tree_shape.subtree_sums(parents, [1] * len(members))
        self._is_assigned = [False] * len(members)
        self._branches = [
            Branch(range(top, top + self._sizes[top]), Link(self.session, host.silence_s))
            for top in self._children[None]
        ]

    async def drive(self, server: LinkServer, options: Options, tell: Tell) -> Outcome:
        """Raises `BranchError` if a top node fails. The others' failures come as reports, and cancel this."""
        for branch in self._branches:
            server.expect(self.members[branch.nodes.start].key, branch.link)
        self.assign_children(None)
        work: list[Any] = []

        def step(last: _Round | None, arrived: list[bytes]) -> _Round | Outcome:
            if last is None:
                work.append(run(Tree(list(self.indices), sizes=self._sizes), options))
            asked = advance(work[0], last and last.merge(arrived))
            if not isinstance(asked, Round):
                return asked
            number = last.number + 1 if last else 1
            audience = Audience.of(range(len(self.members)) if asked.to is None else asked.to)
            return _Round(number, asked.query, branch_rounds(number, asked.query, None, audience, self._branches))

        now = await self._host.compute(partial(step, None, []))
        while isinstance(now, _Round):
            self.rounds[now.query.phase] += 1
            tell(RoundBegan(now.number, now.query.phase))
            for part in now.parts:
                part.send()
            now = await self._host.compute(partial(step, now, [await part.wait() for part in now.parts]))
        return now

    def assign_children(self, index: int | None) -> None:
        """Only once their parent admits them, since a connection that was refused stays refused."""
        for child in self._children[index]:
            self._assign(child)

    def close(self) -> None:
        for branch in self._branches:
            branch.link.close(tell=False)

    def _assign(self, index: int) -> None:
        member, above = self.members[index], self.parents[index]
        if member.link and not self._is_assigned[index]:
            self._is_assigned[index] = True
            parent = None if above is None else (member.address_of(self.members[above]), self.members[above].key)
            children = [Child(self.members[child].key, self._sizes[child]) for child in self._children[index]]
            member.link.send(encode(Assign(self.session, index, parent, children)))
