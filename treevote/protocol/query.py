"""The one idea at the centre: a query goes down the tree, and its replies are merged on the way up.

Nodes are known here by index. A tree numbers its nodes in preorder, so every subtree is a `range`.
Queries and replies hold only integers, text, bytes and integer arrays.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, Self, TypeVar, dataclass_transform

import msgspec

from treevote.ensemble.clustering import Array, Clustering
from treevote.ensemble.holdings import Holding
from treevote.errors import BadMessageError
from treevote.views.model import Model

Reply = TypeVar("Reply")
Value = TypeVar("Value")

# Every query by its name on the wire. Importing `treevote.protocol.run` fills it.
QUERIES: dict[str, type["Query[Any]"]] = {}


@dataclass
class NodeContext:
    """A node's place in one attempt, and its memory until the attempt ends."""

    index: int
    holding: Holding | None
    reason: str = ""  # why there is no holding
    weight: int = 1
    kept: Holding | None = None  # the holding without the objects that no node labelled
    scratch: dict[str, Any] = field(default_factory=dict)
    delivered: Array | None = None  # the consensus for the objects of `holding`, -1 where it has none
    guess: Clustering | None = None  # what a node with several clusterings votes with, in place of the first
    model: Model | None = None  # what the run left a node that has measurements, to label new objects

    @property
    def held(self) -> Holding:
        """What the node holds of the objects of the job."""
        if self.holding is None:
            raise BadMessageError("a query about labels reached a node that has none")
        return self.kept or self.holding

    @property
    def clustering(self) -> Clustering:
        return self.held.clustering

    @property
    def voting(self) -> Clustering:
        """The clustering that the node's ballot is about."""
        return self.guess or self.clustering


@dataclass_transform(frozen_default=True)  # tells type checkers that subclasses inherit `frozen`
class Query(msgspec.Struct, Generic[Reply], frozen=True, eq=False, array_like=True):
    """A subclass with a `phase` is registered under its class name."""

    phase: ClassVar[str]  # what its bytes are counted under
    reply_type: ClassVar[Any]  # what a reply decodes as

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if hasattr(cls, "phase"):
            QUERIES[cls.__name__] = cls

    def answer(self, context: NodeContext) -> Reply:
        """One node's own reply. It is called once per round, and may change the context."""
        raise NotImplementedError

    def answers(self, contexts: Sequence[NodeContext]) -> list[Reply]:
        """The replies of nodes that share a process, which some queries find faster together."""
        return [self.answer(context) for context in contexts]

    def merge(self, replies: Sequence[Reply]) -> Reply:
        """One reply from one or more: the node's own if it was asked, then its children's in order."""
        raise NotImplementedError

    def is_valid(self, reply: Reply, nodes: Sequence[int]) -> bool:
        """Whether `reply` could be the merged reply of exactly these nodes."""
        raise NotImplementedError

    def max_cells(self, n_nodes: int) -> int:
        """The most array cells that a reply of so many nodes can hold. A decoder refuses more."""
        return 0

    def forms(self, reply: Reply) -> Iterator[Reply]:
        """Equivalent ways to put a reply. A link carries the one that encodes smallest."""
        yield reply

    def narrowed(self, subtree: range) -> Self:
        """What one subtree needs of this query. Most queries return themselves."""
        return self


class Order(Query[None]):
    """A query that only tells. Its reply says that every node has done it."""

    reply_type = None

    def merge(self, replies: Sequence[None]) -> None:
        return None

    def is_valid(self, reply: None, nodes: Sequence[int]) -> bool:
        return True


class PerNode(Query[dict[int, Value]], Generic[Value]):
    """A query whose reply keeps each node's answer apart."""

    def value(self, context: NodeContext) -> Value:
        raise NotImplementedError

    def is_valid_value(self, value: Value) -> bool:
        raise NotImplementedError

    def answer(self, context: NodeContext) -> dict[int, Value]:
        return {context.index: self.value(context)}

    def merge(self, replies: Sequence[dict[int, Value]]) -> dict[int, Value]:
        return {index: value for reply in replies for index, value in reply.items()}

    def is_valid(self, reply: dict[int, Value], nodes: Sequence[int]) -> bool:
        return reply.keys() == set(nodes) and all(map(self.is_valid_value, reply.values()))


def fits(array: Array, shape: tuple[int, ...], high: int, low: int = 0) -> bool:
    """Whether a peer's array has this shape and holds only `low` to `high`, unsigned if `low` is not negative."""
    return (
        array.shape == shape
        and array.dtype.kind == ("i" if low < 0 else "u")
        and (array.size == 0 or (low <= int(array.min()) and int(array.max()) <= high))
    )
