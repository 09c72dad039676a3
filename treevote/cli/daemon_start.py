"""A daemon's arguments are parsed in a child process, so that the daemon does not hold the parser's 12 MB for ever."""

import os
import pickle
import sys
import traceback
from collections.abc import Callable

from treevote.errors import TreevoteError


class Serve(BaseException):
    """A command ends with this to have `work`, which must be picklable, done once the parser is gone."""

    def __init__(self, work: Callable[[], None]) -> None:
        super().__init__(work)
        self.work = work


def ending_of(command: Callable[[], None]) -> BaseException:
    try:
        command()
    except (Serve, SystemExit, KeyboardInterrupt, TreevoteError, OSError) as ending:
        return ending
    return SystemExit(0)


def parse_apart(command: Callable[[], None]) -> BaseException:
    """How the command ends when it is run in a child."""
    receiver, sender = os.pipe()
    if not (child := os.fork()):
        try:
            with os.fdopen(sender, "wb") as pipe:
                pickle.dump(ending_of(command), pipe)
            sys.stdout.flush()
        except Exception:
            traceback.print_exc()
        finally:
            os._exit(0)
    os.close(sender)
    with os.fdopen(receiver, "rb") as pipe:
        said = pipe.read()
    os.waitpid(child, 0)
    return pickle.loads(said) if said else SystemExit(1)
