"""`--window auto`. Each log proposes a length, and one function picks among the proposals for all of them."""

import math
from collections.abc import Iterable

_SECOND_MS, _MINUTE_MS, _HOUR_MS = 1_000, 60_000, 3_600_000
_ROUND_LENGTHS_MS = (
    *(1, 2, 5, 10, 20, 50, 100, 200, 500),
    *(count * unit for unit in (_SECOND_MS, _MINUTE_MS) for count in (1, 2, 5, 10, 15, 30)),
    *(count * _HOUR_MS for count in (1, 2, 3, 6, 12, 24, 7 * 24)),
)
# A state is of use only if it is announced soon, so a window is no longer than this unless the rows are slower.
_LONGEST_MS = 5 * _MINUTE_MS
# A log of n rows gets this many times √n windows, so a longer one has both more windows and steadier figures.
_WINDOWS_PER_ROOT = 3.6
# A logger's steps are often a little longer than the round length that it was set to.
_STEP_SLACK = 0.9


def proposed_length(span_ms: float, step_ms: float) -> int:
    """The round window length, in milliseconds, for a log that lasts `span_ms` and has a row every `step_ms`."""
    wanted_ms = min(max(math.sqrt(span_ms * step_ms) / _WINDOWS_PER_ROOT, 1), _LONGEST_MS)
    possible = [length for length in _ROUND_LENGTHS_MS if length >= _STEP_SLACK * step_ms] or _ROUND_LENGTHS_MS[-1:]
    return min(possible, key=lambda length: abs(math.log(length / wanted_ms)))


def agreed_length(proposals_ms: Iterable[int]) -> int:
    """The upper median of at least one proposal, so that at least half of the logs have a row in most windows."""
    ascending = sorted(proposals_ms)
    return ascending[len(ascending) // 2]
