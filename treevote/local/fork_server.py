"""The process that forks a local fleet's nodes, once it has loaded what they all need.

Standard input brings the pickled token and sources, and its end stops every node: so they go when their coordinator
does, even by SIGKILL. Standard output gets a line with the position of each node that ends before that.
multiprocessing's forkserver would do, but it imports the caller's main module anew in every child.
"""

import asyncio
import gc
import importlib
import logging
import os
import pickle
import sys
import traceback
from contextlib import suppress

from treevote.node.daemon import NodeDaemon
from treevote.node.ports import Addresses
from treevote.node.sources.feature_file import FeatureArray
from treevote.node.sources.source import Source
from treevote.node.state import MemoryState
from treevote.runtime.host import real_host
from treevote.runtime.signals import run_until_stopped
from treevote.views.clusterers import Algorithm
from treevote.wire.address import ANY_PORT, LOOPBACK, Address
from treevote.wire.keys import KEY_BYTES, KeyPair, Token

# Hundreds of processes may share a core, so a live one can be quiet for long.
SILENCE_S = 30.0


def main() -> None:
    try:
        token, sources = pickle.load(sys.stdin.buffer)
    except (EOFError, pickle.UnpicklingError):
        return  # the coordinator was stopped first
    logging.disable(logging.WARNING)  # an unexpected error's cause is told nowhere else
    importlib.import_module("scipy.sparse")
    if any(isinstance(source, FeatureArray) and source.algorithm != Algorithm.AUTO for source in sources.values()):
        importlib.import_module("sklearn.cluster")
    # The collector would otherwise touch every shared page, and each child would get its own copy.
    gc.freeze()
    positions = {}
    for position, (name, source) in enumerate(sources.items()):
        if (pid := os.fork()) == 0:
            _live(name, source, token)
        positions[pid] = position
    while positions:
        position = positions.pop(os.wait()[0])
        with suppress(BrokenPipeError):
            os.write(sys.stdout.fileno(), b"%d\n" % position)
    os._exit(0)


def _live(name: str, source: Source, token: Token) -> None:
    try:
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
        run_until_stopped(_serve(name, source, token))
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(0)


async def _serve(name: str, source: Source, token: Token) -> None:
    loop = asyncio.get_running_loop()
    with real_host(SILENCE_S) as host:
        state = MemoryState(KeyPair.of(host.entropy(KEY_BYTES)), token)
        daemon = NodeDaemon(host, state, name, source, Addresses(listen=Address(LOOPBACK, ANY_PORT)))
        serving = asyncio.create_task(daemon.serve())
        loop.add_reader(sys.stdin, lambda: (loop.remove_reader(sys.stdin), serving.cancel()))
        with suppress(asyncio.CancelledError):
            await serving
        # Closing would wait to send last frames that nobody is left to hear.
        os._exit(0)


if __name__ == "__main__":
    main()
