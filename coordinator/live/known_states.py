"""How a run with windows comes to keep the numbers and names of the states before it."""

import msgspec
import numpy as np

from treevote.coordinator.status import RunRequest
from treevote.coordinator.store.timeline import TimelineStore
from treevote.ensemble.windows import window_ids
from treevote.protocol.job import Numbering


def with_known_states(request: RunRequest, store: TimelineStore) -> RunRequest:
    """The request, aligned to the timeline unless the user gave something else to align it to."""
    period = request.options.period
    if period is None or request.options.align_to or not (states := store.states(retired_too=True)):
        return request
    starts_ms, clusters, former = store.history(period.since_ms, period.until_ms)
    # With another length of window, each stored one stands for the new one that it starts in.
    numbers, rows = np.unique(starts_ms // period.window_ms, return_index=True)
    known = Numbering(
        window_ids(numbers, period.window_ms),
        clusters[rows].clip(-1),
        names={number: name for number, name in states.items() if name},
        first_free=max(states) + 1,
        former=former[rows],
        is_given=False,
    )
    return msgspec.structs.replace(request, options=msgspec.structs.replace(request.options, align_to=known))
