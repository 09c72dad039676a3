"""Which of several solutions suits the nodes' measurements best. Each node answers with two integers for each."""

from collections.abc import Sequence

import numpy as np

from treevote.ensemble.clustering import MISSING
from treevote.ensemble.one_thread import one_thread
from treevote.numerics.arrays import Array, ranks
from treevote.protocol.gather import Objects
from treevote.protocol.job import Job, Voter
from treevote.protocol.query import NodeContext, PerNode, fits
from treevote.protocol.steps.examine import view_holding
from treevote.protocol.tree import Tree
from treevote.views import tuning
from treevote.views.fleet_pools import Pools, label_entropy
from treevote.views.merit import merits

_PARTS_PER_NAT = 1_000
_MOST_NATS = 100


class Referee(PerNode[Array]):
    """How much each row of `solutions` tells of your measurements, and how clear it is in them.

    Its columns are these objects, in ascending order.
    """

    objects: Objects
    solutions: Array
    phase = "referee"
    reply_type = dict[int, Array]

    def value(self, context: NodeContext) -> Array:
        holding = view_holding(context)
        objects = self.objects.among(len(holding.rows))
        rows, places = holding.rows[objects], ranks(objects)
        seen = np.flatnonzero(rows >= 0)[: 2 * tuning.REFEREE_OBJECTS]
        with one_thread():
            nats = merits(holding.view.points[rows[seen]], list(self.solutions[:, places[seen]].astype(np.intp)))
        return np.rint(_PARTS_PER_NAT * np.minimum(nats, _MOST_NATS)).astype(np.uint32)

    def is_valid_value(self, value: Array) -> bool:
        return fits(value, (2, len(self.solutions)), _PARTS_PER_NAT * _MOST_NATS)

    def max_cells(self, n_nodes: int) -> int:
        return 2 * n_nodes * len(self.solutions)


async def best_of(tree: Tree, voters: Sequence[Voter], job: Job, pools: Pools, solutions: list[Array]) -> Array:
    """The solution that tells most of the labels and the measurements of `voters`, whose pools these are.

    Halving a large cluster tells more than setting small ones apart, so what is clear in most views earns more.
    More clusters tell more, so solutions of different counts are charged for their entropy. The charge falls with
    what the nodes are seen to share, or one giant cluster would win for want of evidence.
    """
    if len(solutions) == 1:
        return solutions[0]
    by_labels = np.array([pools.information(solution) for solution in solutions]).T
    by_views, clearness = by_labels.copy(), np.zeros_like(by_labels)
    seen = np.array([np.mean(labels[0] != MISSING) for labels in pools.labels])
    counts = {int(solution.max()) for solution in solutions}
    if asked := [voter.index for voter in voters if voter.has_view]:
        wanted = max(tuning.REFEREE_OBJECTS, 20 * max(counts)) / max(np.median(seen), 1e-9)
        shown = np.array(solutions, np.uint16)[:, : int(wanted)]
        objects = Objects.first(job.options.seed, shown.shape[1])
        replies = await tree.ask(Referee(objects, shown[:, np.argsort(objects.among(job.n_objects))]), to=asked)
        for row, voter in enumerate(voters):
            if voter.has_view:
                by_views[row], clearness[row] = replies[voter.index] / _PARTS_PER_NAT * seen[row]
    voices, entropies = pools.weights / pools.weights.mean(), np.array([label_entropy(each) for each in solutions])
    charge = min(1, tuning.ENTROPY_CHARGE * (voices @ by_labels / entropies).max()) if len(counts) > 1 else 0
    usual = np.quantile(np.repeat(clearness, pools.weights, axis=0), 0.5, axis=0, method="lower")
    return solutions[int(np.argmax(voices @ (by_labels + by_views + usual) / 2 - charge * entropies))]
