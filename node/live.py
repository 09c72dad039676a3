"""A node's part in live labelling: rate each closed window with a stored model, and tell the coordinator."""

import logging
from collections.abc import Callable

from treevote.node.sources.source import Source
from treevote.node.state import NodeState
from treevote.runtime.host import Host
from treevote.wire.messages import AskTime, LiveCommand, Pulse, Report

log = logging.getLogger(__name__)


class LiveVoter:
    """It lasts as long as one control link. The coordinator says where to go on from, so it keeps no place itself."""

    def __init__(self, host: Host, state: NodeState, source: Source, report: Callable[[Report], None]) -> None:
        self._host, self._state, self._source, self._report = host, state, source, report

    def obey(self, command: LiveCommand) -> None:
        if isinstance(command, AskTime):
            self.pulse(command.now_ms)

    def pulse(self, asked_ms: int | None = None) -> None:
        self._report(Pulse(asked_ms, self._host.now_ms(), getattr(self._source, "newest_ms", None)))

    async def close(self) -> None:
        pass
