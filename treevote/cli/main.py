"""The `treevote` program, and how each kind of ending becomes an exit status."""

import io
import signal
import sys
from typing import NoReturn

from treevote.cli.daemon_start import Serve, ending_of, parse_apart
from treevote.errors import InputError, TreevoteError


def main() -> None:
    """Exit with 0 for a result, 2 for bad input, 1 for a failed run, and 128 + the number of a signal."""
    # Like Ctrl-C, this unwinds the stack, which stops child processes and removes unfinished files.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    try:
        ending = parse_apart(_obey) if sys.argv[1:2] == ["node"] else ending_of(_obey)
        if not isinstance(ending, Serve):
            raise ending
        ending.work()
        sys.exit(0)
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except (TreevoteError, OSError) as error:
        _fail(str(error), 2 if isinstance(error, InputError) else 1)
    except MemoryError:
        _fail("This machine ran out of memory. Use fewer objects or clusters, or a machine with more.", 1)


def _obey() -> None:
    # Loaded here, so that Ctrl-C is as quiet in the first moments as later.
    from treevote.cli.app import app

    app(prog_name="treevote")


def _fail(message: str, status: int) -> NoReturn:
    from treevote.cli.display.terminal import print_error

    print_error(message)
    try:
        print(end="", flush=True)
    except OSError:
        sys.stdout = None  # or Python would try it again on the way out, and change the status
    sys.exit(status)
