"""What a node's child process does with a log. The daemon can name these without loading pyarrow.

The child loads this module in turn, so it imports nothing of the daemon's.
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from treevote.files.logs.cursor import Advance
    from treevote.files.logs.log import Log
    from treevote.views.features import Features


def advance(*arguments: Any) -> "Advance":
    from treevote.files.logs import follow

    return follow.advance(*arguments)


def learn(*arguments: Any) -> "tuple[Features, Log]":
    from treevote.files.logs import view

    features, log = view.learn(*arguments, is_growing=True)
    log.trim()
    return features, log
