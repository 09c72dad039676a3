"""A parent's half of a round: pass a query to each child that it concerns, and check what comes back."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from treevote.errors import BadMessageError
from treevote.protocol.query import Query
from treevote.wire.codec import decode, encode, unwrap, wrap
from treevote.wire.limits import max_body_bytes
from treevote.wire.link import Link, LinkError
from treevote.wire.messages import Ask, Parcel, Reply


@dataclass(frozen=True)
class Audience:
    """The nodes that answer a round, as the starts and stops of ranges of indices. All of a subtree is one range."""

    edges: list[int]

    @classmethod
    def of(cls, ascending: Sequence[int]) -> "Audience":
        edges: list[int] = []
        for index in map(int, ascending):
            if edges and edges[-1] == index:
                edges[-1] += 1
            else:
                edges += index, index + 1
        return cls(edges)

    @classmethod
    def read(cls, to: list[int], subtree: range) -> "Audience":
        if len(to) % 2 or any(a >= b for a, b in pairwise([subtree.start - 1, *to, subtree.stop + 1])):
            raise BadMessageError("a query is addressed to nodes outside the subtree")
        return cls(to or [subtree.start, subtree.stop])

    def written(self, subtree: range) -> list[int]:
        return [] if self.edges == [subtree.start, subtree.stop] else self.edges

    def within(self, subtree: range) -> "Audience":
        first, last = bisect_right(self.edges, subtree.start), bisect_left(self.edges, subtree.stop)
        return Audience([subtree.start] * (first % 2) + self.edges[first:last] + [subtree.stop] * (last % 2))

    def indices(self) -> Sequence[int]:
        spans = list(map(range, self.edges[::2], self.edges[1::2]))
        return spans[0] if len(spans) == 1 else [index for span in spans for index in span]


@dataclass(frozen=True)
class Branch:
    """A child is the first of its subtree's `nodes`."""

    nodes: range
    link: Link


class BranchError(Exception):
    def __init__(self, branch: Branch, cause: LinkError | BadMessageError) -> None:
        super().__init__(str(cause))
        self.index, self.is_malformed = branch.nodes.start, isinstance(cause, BadMessageError)


@dataclass(frozen=True)
class BranchRound:
    """One round on one branch. `send` and `wait` belong on the loop, and `check` in `compute`."""

    branch: Branch
    round: int
    query: Query[Any]
    asked: Sequence[int]
    message: bytes

    def send(self) -> None:
        n_nodes = len(self.asked)
        self.branch.link.max_bytes = 9 * self.query.max_cells(n_nodes) + 2 * max_body_bytes(n_nodes)
        self.branch.link.send(self.message)

    async def wait(self) -> bytes:
        try:
            return await self.branch.link.receive()
        except (LinkError, BadMessageError) as error:
            raise BranchError(self.branch, error) from None

    def check(self, data: bytes) -> Any:
        query, n_nodes = self.query, len(self.asked)
        try:
            message: Reply = decode(data, Reply)
            if message.round != self.round:
                raise BadMessageError(f"it answered round {message.round} in round {self.round}")
            reply = unwrap(message.parcel, query.reply_type, query.max_cells(n_nodes), max_body_bytes(n_nodes))
            if not _is_valid(query, reply, self.asked):
                raise BadMessageError(f"its reply to {type(query).__name__} is impossible")
        except BadMessageError as error:
            raise BranchError(self.branch, error) from None
        return reply


def branch_rounds(
    number: int, query: Query[Any], parcel: Parcel | None, audience: Audience, branches: Sequence[Branch]
) -> list[BranchRound]:
    """What to send down each branch that holds some of the audience. `parcel` is the query, if already wrapped."""
    name, made = type(query).__name__, []
    to_all = b""  # one copy serves every branch that gets the same
    for branch in branches:
        asked = audience.within(branch.nodes)
        if not asked.edges:
            continue
        narrowed, to = query.narrowed(branch.nodes), asked.written(branch.nodes)
        if narrowed is not query:
            message = encode(Ask(number, name, to, wrap(narrowed)))
        else:
            parcel = parcel or wrap(query)
            if to:
                message = encode(Ask(number, name, to, parcel))
            else:
                message = to_all = to_all or encode(Ask(number, name, to, parcel))
        made.append(BranchRound(branch, number, narrowed, asked.indices(), message))
    return made


def _is_valid(query: Query[Any], reply: Any, asked: Sequence[int]) -> bool:
    """A reply that trips up its own check has failed it."""
    try:
        return query.is_valid(reply, asked)
    except (ValueError, TypeError, LookupError, ArithmeticError):
        return False
