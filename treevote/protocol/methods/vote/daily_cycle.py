"""States recur. A solution for windows is weighed against one that starts from the daily cycle of the measurements."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from treevote.ensemble.matching import cross_count, matched
from treevote.limits import MAX_WEIGHT
from treevote.numerics.arrays import Array, cluster_means
from treevote.numerics.k_means import k_means, nearest
from treevote.protocol.gather import Objects
from treevote.protocol.job import Job, Verdict
from treevote.protocol.methods.vote.run_off import JUDGE, Study, count_and_run_off, in_order, rate_all
from treevote.protocol.query import NodeContext, Query, fits
from treevote.protocol.tree import Tree
from treevote.views.classifier import calibration
from treevote.views.holding import ViewHolding
from treevote.views.profile import LEAST_OBJECTS
from treevote.views.sequence import HOURS, by_hour_on_other_days, days_of, hours_of

# The rival is worked out on this many windows, in this many rounds, if the hours can be put in so many groups.
_WINDOWS, _ROUNDS, _MOST_STATES = 600, 2, 8
_SAME = 0.95  # a rival that agrees on this share of the windows is not worth its bytes
_PARTS = 1_000  # of a nat, and of a squared range
_MOST = 100 * _PARTS


class Summed(Query[Array]):
    """A query whose reply is the weighted sum of a few numbers from each node."""

    reply_type = Array

    def own(self, context: NodeContext) -> Array:
        raise NotImplementedError

    def answer(self, context: NodeContext) -> Array:
        return np.rint(_PARTS * self.own(context)).clip(0, _MOST).astype(np.uint64) * np.uint64(context.weight)

    def merge(self, replies: Sequence[Array]) -> Array:
        return np.array(replies, np.uint64).sum(axis=0)

    def is_valid(self, reply: Array, nodes: Sequence[int]) -> bool:
        return fits(reply, (self.max_cells(1),), len(nodes) * MAX_WEIGHT * _MOST)


class CompareHours(Summed):
    """The squared distance between your mean scaled measurements in each pair of hours of the day."""

    phase = "daily cycle"

    def own(self, context: NodeContext) -> Array:
        first, second = np.triu_indices(HOURS, 1)
        view = context.held.view if isinstance(context.held, ViewHolding) else None
        if view is None or view.numbers is None or view.window_ms is None:
            return np.zeros(len(first))
        means, sizes = cluster_means(view.points.astype(np.float64), hours_of(view.numbers, view.window_ms), HOURS)
        means[sizes < LEAST_OBJECTS] = 0  # the mean of all, so that nothing is told of a few windows
        return ((means[first] - means[second]) ** 2).sum(axis=1)

    def max_cells(self, n_nodes: int) -> int:
        return HOURS * (HOURS - 1) // 2


class Gain(Summed):
    """The nats that your measurements told of the states just studied, on days that you did not learn from."""

    phase = "daily cycle"

    def own(self, context: NodeContext) -> Array:
        classifier = context.scratch[JUDGE].classifier
        return np.array([classifier.gain if classifier else 0])

    def max_cells(self, n_nodes: int) -> int:
        return 1


async def most_recurring(tree: Tree, job: Job, verdict: Verdict) -> Verdict:
    """This verdict, or a rival that both keeps to the hours better and holds better on other days.

    The time of day counts as one more voter. The rival groups the hours, and the nodes then move its edges to where
    their measurements change, so it is no timetable.
    """
    k, period = job.options.k, job.options.period
    if job.numbers is None or period is None or k is None or not 1 < k <= _MOST_STATES:
        return verdict
    some = Objects.first(job.options.seed, min(_WINDOWS, job.n_objects))
    windows = in_order(some, job.n_objects)
    hours, days = hours_of(job.numbers[windows], period.window_ms), days_of(job.numbers[windows], period.window_ms)
    if days is None:
        return verdict

    async def worth(codes: Array) -> tuple[float, float]:
        """The nats that the nodes and the hour tell of the states less their entropy, and those that the hour tells."""
        await tree.ask(Study(some, codes.astype(np.uint16) + 1, k, guess=False))
        _, loss, by_hour = calibration(by_hour_on_other_days(hours, codes, k, days), codes)
        return float((await tree.ask(Gain()))[0] / (_PARTS * np.mean(job.weights)) - loss), by_hour

    found = verdict.labels[windows].astype(np.intp) - 1
    rival = _grouped(await tree.ask(CompareHours()), hours, k, job.options.seed)
    for _ in range(_ROUNDS):
        await tree.ask(Study(some, rival.astype(np.uint16) + 1, k, guess=False))
        rival = (await rate_all(tree, job, windows, k)).argmin(axis=1)
        if len(np.unique(rival)) < k or matched(cross_count(rival + 1, k, found + 1, k)) > _SAME * len(windows):
            return verdict
    if not np.greater(await worth(rival), await worth(found)).all():
        return verdict
    labels, tally = await count_and_run_off(
        tree, job, some, rival[np.searchsorted(windows, some.among(job.n_objects))] + 1
    )
    return replace(verdict, labels=labels, tally=tally)


def _grouped(pairs: Array, hours: Array, k: int, seed: int) -> Array:
    """k-means of the windows, each at the place of its hour, which classical scaling finds from the distances."""
    squares, centring = np.zeros((HOURS, HOURS)), np.eye(HOURS) - 1 / HOURS
    squares[np.triu_indices(HOURS, 1)] = pairs
    values, vectors = np.linalg.eigh(-centring @ (squares + squares.T) @ centring)
    points = (vectors * np.sqrt(values.clip(min=0)))[hours]
    return nearest(points, k_means(points, k, np.random.default_rng(seed % 2**64), 6))
