"""A node's clustering from a user's function."""

import asyncio
import inspect
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from treevote.ensemble.clustering import canonical
from treevote.ensemble.holdings import Holding
from treevote.ensemble.ids import Ids
from treevote.ensemble.labels import to_clustering
from treevote.errors import InputError, Public
from treevote.limits import check_size
from treevote.node.sources.discretion import Discretion
from treevote.protocol.job import SnapshotRequest
from treevote.wire.threads import in_thread


class Function:
    """A user's function, called once for each run, and never twice at a time.

    It may be a coroutine function, and is handed `k` and `seed` if it has parameters of those names. It returns a
    vector of labels, or a mapping or pandas Series from ids to labels.
    """

    newest_ms: int | None = None

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function, self._discretion = function, Discretion()
        self._call: asyncio.Future[Any] | None = None

    async def snapshot(self, request: SnapshotRequest) -> Holding:
        # A thread cannot be killed, so one from a cancelled run may still have the user's sensor open.
        while self._call is not None and not self._call.done():
            await asyncio.wait([self._call])
        try:
            wanted = inspect.signature(self._function).parameters
            arguments = {name: value for name, value in (("k", request.k), ("seed", request.seed)) if name in wanted}
            self._call = asyncio.ensure_future(in_thread(partial(self._function, **arguments)))
            labels = await asyncio.shield(self._call)
            labels = await labels if inspect.isawaitable(labels) else labels
        except Exception as error:
            raise InputError("{words}.", words=Public(self._discretion.withheld(error, self.describe()))) from None
        with self._discretion:
            try:
                return await in_thread(partial(_holding_of, labels))
            except InputError as error:
                template = "What {function} returned cannot be used: {error}."
                raise InputError(template, function=Public(self.describe()), error=error) from None

    async def check(self, fresh: bool = False) -> str:
        return self.describe()

    def describe(self) -> str:
        return f"the function {getattr(self._function, '__name__', type(self._function).__name__)}"


def _holding_of(labels: Any) -> Holding:
    if isinstance(labels, Mapping):
        keys, labels = list(labels), list(labels.values())
    else:
        named = hasattr(labels, "iloc") and list(labels.index) != list(range(len(labels)))
        keys = list(labels.index) if named else []
    clustering = to_clustering(labels)
    if not clustering.n_objects:
        raise InputError("it has no labels")
    check_size(clustering.n_objects, 1)
    if not keys:
        return Holding(clustering)
    texts = list(map(str, keys))
    if len(set(texts) - {""}) < len(texts):
        raise InputError("its ids must be distinct and not empty")
    ids, order = Ids.sort(texts)
    return Holding(canonical(clustering.labels[order]), ids)
