"""The child's side of `child_process`, and its work on a log, which the daemon can name without loading pyarrow.

It imports nothing of the daemon's, so that the child stays small.
"""

import os
import pickle
import sys
import threading
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any

from treevote.errors import InputError

if TYPE_CHECKING:
    from treevote.files.logs.cursor import Advance
    from treevote.files.logs.log import Log
    from treevote.views.features import Features

SIZE_BYTES = 8  # of the length that goes before each request and reply


def advance(*arguments: Any) -> "Advance":
    from treevote.files.logs import follow

    return follow.advance(*arguments)


def learn(files: tuple[Any, ...], *arguments: Any) -> "tuple[Features, Log]":
    from treevote.files.logs import resuming, view

    features, log = view.learn(resuming.ResumedFiles(*files), *arguments)
    log.trim()
    return features, log


def _serve() -> None:
    requests: SimpleQueue[bytes] = SimpleQueue()
    threading.Thread(target=_listen, args=(requests,), daemon=True).start()
    replies, sys.stdout = sys.stdout.buffer, sys.stderr
    while True:
        result: Any
        try:
            result = pickle.loads(requests.get())()
        except InputError as error:
            result = error
        reply = pickle.dumps(result)
        replies.writelines([len(reply).to_bytes(SIZE_BYTES), reply])
        replies.flush()


def _listen(requests: SimpleQueue[bytes]) -> None:
    """The pipe closes when the daemon ends, even by SIGKILL."""
    with open(sys.stdin.fileno(), "rb", closefd=False) as pipe:
        while size := pipe.read(SIZE_BYTES):
            requests.put(pipe.read(int.from_bytes(size)))
    os._exit(1)


if __name__ == "__main__":
    _serve()
