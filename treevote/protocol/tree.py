"""The tree as a method sees it: something to ask.

`await tree.ask(query)` suspends the method with a `Round`. Whoever drives the method gets the merged reply, from
contexts in this process or over links, and resumes it with `advance`. So a method needs no event loop, and a
coordinator can take every step of it in a worker thread.
"""

from collections.abc import Callable, Collection, Coroutine, Generator, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from treevote.protocol.query import NodeContext, Query, Reply

Result = TypeVar("Result")


@dataclass(frozen=True)
class Round(Generic[Reply]):
    """A query, and the ascending indices of the nodes that answer it: never empty, and None for all."""

    query: Query[Reply]
    to: Sequence[int] | None

    def __await__(self) -> Generator["Round[Reply]", Reply, Reply]:
        return (yield self)


@dataclass(frozen=True)
class Tree:
    """Node `i` is called `names[i]`. Only `voters` are asked, if given; the rest just relay."""

    names: Sequence[str]
    voters: Collection[int] | None = None
    # The size of each node's subtree, where there are links. It may decide how labels travel, never the result.
    sizes: Sequence[int] | None = None
    heard: dict[bytes, Any] = field(default_factory=dict)  # the labels that have reached the coordinator: see `gather`

    async def ask(self, query: Query[Reply], to: Collection[int] | None = None) -> Reply:
        """Broadcast `query` and convergecast the reply. With `to`, it goes only down those nodes' branches."""
        asked = self.voters if to is None else to
        return await Round(query, None if asked is None or len(asked) == len(self.names) else sorted(asked))


def advance(work: Coroutine[Any, Any, Result], reply: Any = None) -> Round[Any] | Result:
    """Give `work` the reply to its last round, and run it to its next round or its result."""
    try:
        return work.send(reply)
    except StopIteration as finished:
        return finished.value


def run_in_process(
    work: Coroutine[Any, Any, Result], contexts: Sequence[NodeContext], on_round: Callable[[str], None] | None = None
) -> Result:
    """Drive `work` with every node in this process. `on_round` hears each round's phase."""
    step = advance(work)
    while isinstance(step, Round):
        if on_round:
            on_round(step.query.phase)
        asked = contexts if step.to is None else [contexts[index] for index in step.to]
        # Merging as the answers come keeps memory to that of a relay.
        reply: list[Any] = []
        for start in range(0, len(asked), 64):
            reply = [step.query.merge(reply + step.query.answers(asked[start : start + 64]))]
        step = advance(work, reply[0])
    return step
