"""The one filter between what goes wrong on a node and what the coordinator hears."""

import logging
from types import TracebackType

from treevote.errors import InputError, Public, Reader, TreevoteError

logger = logging.getLogger(__name__)


class Discretion:
    """An `InputError` leaves this block without its private fields. The node's own log has all of it, once."""

    def __init__(self) -> None:
        self._logged = ""

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        if isinstance(error, InputError):
            raise InputError("{words}", words=Public(self.words(error))) from None

    def words(self, error: Exception) -> str:
        """What the coordinator may hear of any error. Only treevote's own say which of their words are private."""
        if not isinstance(error, TreevoteError):
            words = self.withheld(error, "it")
            return words if str(error) else type(error).__name__  # such as MemoryError, which says it all
        whole, words = str(error.message), error.message.worded(Reader.COORDINATOR)
        if whole not in (words, self._logged):
            logger.warning("%s", whole)
            self._logged = whole
        return words

    def withheld(self, error: Exception, subject: str) -> str:
        """Only the kind of an error whose words may quote a measurement."""
        if repr(error) != self._logged:
            logger.error("An unexpected error was raised: %r", error, exc_info=error)
            self._logged = repr(error)
        return f"{subject} raised {type(error).__name__}; the node's log has the cause"
