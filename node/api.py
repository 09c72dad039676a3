"""A node inside a user's own program."""

import asyncio
import os
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from treevote.choices import COORDINATOR_PORT, NODE_PORT
from treevote.ensemble.one_thread import one_thread
from treevote.errors import InputError
from treevote.node.daemon import NodeDaemon
from treevote.node.ports import Addresses
from treevote.node.sources.function import Function
from treevote.node.sources.source import Source
from treevote.node.state import FolderState
from treevote.runtime.host import real_host
from treevote.runtime.signals import run_until_stopped
from treevote.runtime.state_folder import claim
from treevote.wire.address import ANY_PORT, Address
from treevote.wire.keys import TOKEN_PREFIX, Token
from treevote.wire.messages import check_name


class Node:
    """Votes in a fleet's runs with whatever `labels` returns.

        Node(read_sensor_and_cluster, name="pi-07", state="state", join_file="join.token").run()

    `labels` is called once a run. It may be async, and may take the run's `k` and `seed` by name. It returns a
    vector, a Series or a mapping from id to label. If it raises, the node abstains, and logs why.

    The other arguments are those of `treevote node`. `join` is the token's text, and defaults to `TREEVOTE_JOIN`.
    """

    def __init__(
        self,
        labels: Callable[..., Any] | Source,
        *,
        name: str,
        state: str | os.PathLike[str],
        join_file: str | os.PathLike[str] | None = None,
        join: str | None = None,
        listen: str | None = None,
        advertise: str | None = None,
        coordinator: str | Sequence[str] | None = None,
        gateway: str | None = None,
    ) -> None:
        if not (callable(labels) or hasattr(labels, "snapshot")):
            raise InputError(f"A Node needs a function that returns labels, not a {type(labels).__name__}.")
        self.name, self.state = name.strip(), Path(state)
        check_name(self.name)
        # A local fleet's nodes are named after a file's columns, whatever those hold. A typed name can do better.
        if not self.name.isprintable():
            raise InputError(f"A node's name must be printable, not {name!r}.")
        self._source = Function(labels) if callable(labels) else labels
        self._token = _token(join, join_file)
        ways = [coordinator] if isinstance(coordinator, str) else coordinator or []
        self._addresses = Addresses(
            Address.parse(listen, NODE_PORT) if listen else None,
            Address.parse(advertise, ANY_PORT) if advertise else None,
            [Address.parse(each, COORDINATOR_PORT) for text in ways for each in text.replace(",", " ").split()],
            Address.parse(gateway, COORDINATOR_PORT) if gateway else None,
        )

    async def serve(self) -> None:
        """Serve in the running event loop until cancelled. Raises `InputError` if the coordinator refuses the node."""
        # Threaded BLAS keeps its buffers after a run. A user's own function keeps its threads.
        threads = nullcontext() if isinstance(self._source, Function) else one_thread()
        with claim(self.state), real_host() as host, threads:
            state = FolderState(self.state, self.name, self._token)
            await NodeDaemon(host, state, self.name, self._source, self._addresses).serve()

    def run(self) -> None:
        """Serve until SIGTERM or Ctrl-C. Where an event loop is already running, as in a notebook, use `serve`."""
        try:
            asyncio.get_running_loop()
        except RuntimeError:
            pass
        else:
            raise InputError("An event loop is already running. Use asyncio.create_task(node.serve()) instead.")
        run_until_stopped(self.serve())


def _token(text: str | None, path: str | os.PathLike[str] | None) -> Token | Path | None:
    if text:
        return Token.parse(text, "The join token")
    if path is not None:
        if str(path).startswith(TOKEN_PREFIX):
            raise InputError("--join-file takes the path of a file. Put the token's own text in TREEVOTE_JOIN.")
        return Path(path)
    text = os.environ.get("TREEVOTE_JOIN")
    return Token.parse(text, "TREEVOTE_JOIN") if text else None
