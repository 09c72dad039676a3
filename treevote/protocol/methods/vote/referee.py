"""Which of several solutions suits the nodes' measurements best. Each node answers with one integer for each."""

from collections.abc import Sequence

import numpy as np

from treevote.ensemble.clustering import MISSING, Array
from treevote.ensemble.one_thread import one_thread
from treevote.errors import BadMessageError
from treevote.protocol.gather import Objects
from treevote.protocol.job import Voter
from treevote.protocol.query import NodeContext, PerNode, fits
from treevote.protocol.tree import Tree
from treevote.views.candidates import Views, entropy
from treevote.views.discriminant import separation
from treevote.views.holding import ViewHolding

_PARTS_PER_NAT = 1_000
_MOST_NATS = 100
# One view with a few far-flung objects gains without bound from a solution that sets them apart, so its gain is capped.
_MOST_GAIN_NATS = 0.3
# How much the nodes' labels count beside their measurements.
_LABELS_WEIGHT = 4


class Referee(PerNode[Array]):
    """How well each row of `solutions` separates your measurements of these objects."""

    objects: Objects
    solutions: Array
    phase = "referee"
    reply_type = dict[int, Array]

    def value(self, context: NodeContext) -> Array:
        if not isinstance(holding := context.held, ViewHolding):
            raise BadMessageError("a query about measurements reached a node that has none")
        rows = holding.rows[self.objects.among(len(holding.rows))]
        points = holding.view.points[rows[rows >= 0]]
        with one_thread():
            nats = [separation(points, solution[rows >= 0], int(solution.max())) for solution in self.solutions]
        return np.rint(_PARTS_PER_NAT * np.clip(nats, 0, _MOST_NATS)).astype(np.uint32)

    def is_valid_value(self, value: Array) -> bool:
        return fits(value, (len(self.solutions),), _PARTS_PER_NAT * _MOST_NATS)

    def max_cells(self, n_nodes: int) -> int:
        return n_nodes * len(self.solutions)


async def best_of(tree: Tree, voters: Sequence[Voter], objects: Objects, views: Views, solutions: list[Array]) -> Array:
    """The solution that saves the nodes the most nats, less its own entropy. `views` holds the labels of `voters`."""
    if len(solutions) == 1:
        return solutions[0]
    by_labels = np.array([views.information(solution) for solution in solutions]).T
    gains = by_labels - by_labels[:, :1]
    if asked := [voter.index for voter in voters if voter.has_view]:
        replies = await tree.ask(Referee(objects, np.array(solutions, np.uint16)), to=asked)
        for row, voter in enumerate(voters):
            if voter.has_view:
                nats = replies[voter.index] / _PARTS_PER_NAT
                gains[row] = np.minimum(nats - nats[0], _MOST_GAIN_NATS) * np.mean(views.labels[row][0] != MISSING)
    savings = views.weights / views.weights.mean() @ (gains + _LABELS_WEIGHT * by_labels)
    costs = (1 + _LABELS_WEIGHT) * np.array([entropy(solution) for solution in solutions])
    return solutions[int(np.argmax(savings - costs))]
