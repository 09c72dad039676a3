"""The source of a node that records a broker or a pipe: its record, and the cause whenever that stops growing."""

import asyncio
import re
from collections.abc import Coroutine
from pathlib import Path
from typing import Any

from treevote.ensemble.holdings import Holding
from treevote.errors import InputError, Message, Option, Public, TreevoteError
from treevote.node.sources.feature_file import FeatureFile
from treevote.node.sources.record import Feed, Record
from treevote.node.sources.record_pipe import PipeFeed
from treevote.protocol.job import SnapshotRequest
from treevote.runtime.broker import Broker
from treevote.views.features import Features

# Any URL counts, so that a mistyped one with a password is never quoted as the name of a file.
_URL = re.compile(r"\s*(mqtts?:|\w+://)", re.IGNORECASE)
# An unplugged port's path does not exist.
_PORT = re.compile(r"/dev/(tty|serial|rfcomm)")


def feed_of(features: str, record: Record, password_file: Path | None, ca_file: Path | None) -> Feed | None:
    """The feed that `--features` names, or None for an ordinary file."""
    if _URL.match(features):
        from treevote.node.sources.record_broker import BrokerFeed

        return BrokerFeed(Broker.parse(features, Option("features"), password_file, ca_file), record)
    if features in ("-", "/dev/stdin"):
        return PipeFeed(None, record)
    path = Path(features)
    return PipeFeed(path, record) if _PORT.match(features) or path.is_fifo() or path.is_char_device() else None


class Recorded(FeatureFile):
    """While nothing can be recorded the node still takes part in runs, but casts no live vote on stale values."""

    def __init__(self, feed: Feed, **settings: Any) -> None:
        super().__init__(feed.record.pattern, **settings)
        self._feed, self._record = feed, feed.record

    async def serve_beside(self, node: Coroutine[Any, Any, None]) -> None:
        """`node` starts first, so that nothing is written to a state folder that another process owns."""
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(node)
                await asyncio.sleep(0)
                tasks.create_task(self._record.serve())
                tasks.create_task(self._feed.serve())
        except* (TreevoteError, OSError) as errors:
            raise errors.exceptions[0] from None

    async def snapshot(self, request: SnapshotRequest) -> Holding:
        self._refuse_if_empty()
        return await super().snapshot(request)

    async def windows(self, window_ms: int, first: int, recipe: bytes) -> tuple[Features, int]:
        if problem := self._problem:
            raise InputError("{problem}", problem=problem)
        return await super().windows(window_ms, first, recipe)

    async def check(self, fresh: bool = False) -> str:
        self._refuse_if_empty()
        words = await super().check(fresh)
        return f"{words}; but {self._problem}" if self._problem else words

    def describe(self) -> str:
        return f"the readings from {self._feed.title}"

    @property
    def _problem(self) -> Message | None:
        return self._record.problem or self._feed.problem

    def _refuse_if_empty(self) -> None:
        if self._record.is_empty:
            silence = Message("no new reading has come from {title} yet", title=Public(self._feed.title))
            raise InputError("{problem}", problem=self._problem or silence)
