"""Which nodes were for a live window's state, which were against, and which found it unfamiliar."""

import numpy as np

from treevote.coordinator.status import Why
from treevote.coordinator.store.store import Store
from treevote.views.decision import Seen


def why_window(store: Store, at_ms: int) -> Why | None:
    """How the nodes voted on the live window that holds this time, if their votes are still kept."""
    plan = store.live.plan()
    if plan is None or not (ratings := store.live.ratings(number := at_ms // plan.window_ms)):
        return None
    timeline = store.timeline.between(number * plan.window_ms, (number + 1) * plan.window_ms)
    if (window := next(iter(timeline), None)) is None:
        return None
    clusters, names = plan.rule.clusters, timeline.names
    is_its = np.array([each == window.cluster or names.get(each, "") == window.name for each in clusters])
    found = Why(window, [], {}, [], sorted(plan.rule.weights.keys() - {node for _, node, _ in ratings}))
    for _, node, rating in ratings:
        costs = np.frombuffer(rating, np.uint8)[1:]
        if rating[0] == Seen.UNFAMILIAR:
            found.unfamiliar.append(node)
        elif (costs[is_its] == costs.min()).any():
            found.agreed.append(node)
        else:
            found.against[node] = clusters[int(costs.argmin())]
    return found
