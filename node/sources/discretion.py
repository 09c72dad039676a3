"""The one filter between what a reader says about a file and what the coordinator hears."""

import logging
from types import TracebackType

from treevote.errors import InputError, Public, Reader

logger = logging.getLogger(__name__)


class Discretion:
    """An `InputError` leaves this block without its private fields. The node's own log has all of it, once."""

    def __init__(self) -> None:
        self._logged = ""

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        if isinstance(error, InputError):
            whole, words = str(error.message), error.message.worded(Reader.COORDINATOR)
            if whole not in (words, self._logged):
                logger.warning("%s", whole)
                self._logged = whole
            raise InputError("{words}", words=Public(words)) from None
