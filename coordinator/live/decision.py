"""From the nodes' ratings of a window to its state. Votes are integer sums, so their order does not matter.

A window's sums are its voters, their weight, the weight of those that find it unfamiliar, each cluster's cost,
and each cluster's first choices.
"""

import numpy as np

from treevote.coordinator.store.records import LivePlan
from treevote.ensemble.clustering import Array
from treevote.ensemble.windows import window_numbers
from treevote.errors import BadMessageError
from treevote.protocol.outcome import Outcome
from treevote.protocol.steps.roll_call import integer_weights
from treevote.protocol.timeline import UNDECIDED, UNFAMILIAR
from treevote.views.model import UNFAMILIAR_SHARE
from treevote.wire.messages import Rated, Seen


def plan_of(run: int, model_id: int, outcome: Outcome) -> LivePlan:
    """Live labelling takes over after the last window that a quorum voted on."""
    options = outcome.options
    assert options.period and outcome.ids and outcome.voters is not None  # noqa: PT018
    numbers = window_numbers(outcome.ids, options.period.window_ms)
    names = [node.name for node in outcome.nodes]
    weights = integer_weights({index: (options.weights or {}).get(name, 1.0) for index, name in enumerate(names)})
    return LivePlan(
        run=run,
        model_id=model_id,
        window_ms=options.period.window_ms,
        first=int(numbers[outcome.voters >= min(options.min_nodes, outcome.voters.max())][-1]) + 1,
        clusters=outcome.clusters,
        weights={names[index]: weight for index, weight in weights.items()},
        quorum=options.min_nodes,
        deliver=options.deliver,
    )


def votes_of(rated: Rated, plan: LivePlan, weight: int) -> dict[int, Array]:
    """What one node adds to the sums of each window that it saw, by window number."""
    width = 1 + len(plan.clusters)
    if len(rated.rows) % width or len(rated.rows) // width > rated.stop - rated.first:
        raise BadMessageError("its ratings do not fit their windows")
    rows = np.frombuffer(rated.rows, np.uint8).reshape(-1, width).astype(np.int64)
    flags, costs = rows[:, :1], rows[:, 1:]
    choices = costs.argmin(axis=1)[:, None] == np.arange(width - 1)
    is_familiar, ones = flags == Seen.FAMILIAR, np.ones_like(flags)
    sums = np.hstack([ones, weight * np.hstack([ones, ~is_familiar, costs * is_familiar, choices * is_familiar])])
    return {rated.first + row: sums[row] for row in np.flatnonzero(flags != Seen.NOTHING).tolist()}


def decide(plan: LivePlan, sums: Array) -> tuple[int, float, int]:
    """The cluster or the code for none, the confidence, and the voters."""
    n_voters, weight, unfamiliar = sums[:3].tolist()
    if n_voters < plan.quorum:
        return UNDECIDED, 0.0, n_voters
    if unfamiliar >= UNFAMILIAR_SHARE * weight:
        return UNFAMILIAR, 0.0, n_voters
    costs, choices = sums[3:].reshape(2, -1)
    best = int(costs.argmin())
    return plan.clusters[best], int(choices[best]) / sum(plan.weights.values()), n_voters
