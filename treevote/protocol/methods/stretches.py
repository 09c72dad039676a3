"""States of windows, found as stretches of time. Every reply is a sum, so many nodes cost a link no more than one.

The nodes say where they see a change, how unlike the stretches between the changes are, and what each window would
cost in each state. States too brief to be seen this way are found by joining the clusters of the ordinary vote.
"""

from collections.abc import Sequence
from dataclasses import replace

import msgspec
import numpy as np

from treevote.ensemble.clustering import Clustering
from treevote.ensemble.one_thread import one_thread
from treevote.ensemble.voting.tally import SparseTally
from treevote.errors import BadMessageError
from treevote.numerics.arrays import Array, blocks, evenly
from treevote.protocol.count import count
from treevote.protocol.job import Job, Verdict
from treevote.protocol.methods.vote.run_off import Study, in_order, to_learn_from
from treevote.protocol.query import NodeContext, Query, fits
from treevote.protocol.tree import Tree
from treevote.views.holding import ViewHolding
from treevote.views.stretch_tree import (
    MOST_STATES,
    cheapest_path,
    clarities,
    count_worth_making,
    most_splits,
    ward_splits,
)
from treevote.views.stretches import PENALTY, Likeness

_LEAST_WINDOWS, _MOST_STRETCHES = 32, 96
# Nodes send the noise's variance in billionths, and all else in these parts of the penalty for a change of state.
_NOISE_PARTS, _DISTANCE_PARTS, _CONTRAST_PARTS, _COST_PARTS = 10**9, 64, 4_096, 12
_LARGEST, _MOST_COST = 2**48, 3 * _COST_PARTS
# Stretches may miss states that last under this many windows. The vote's must be this clear to take their place.
_BRIEF_WINDOWS, _CLEAR, _CLEAR_WITH_WORDS = 16, 0.85, 0.92
# Nodes see next to no change if they mark under this share of the windows.
_FEW_CHANGES = 0.01
# A waveform's windows differ by the part of the wave that they hold, so there a state lasts at least this many.
_LEAST_WITH_WORDS = 2.5
# Two states are only the ends of a drift if less than this share of their gap is crossed where they meet.
_LEAST_STEP = 0.55
_ONE_STATE = "The logs show one state: whatever changes in them only drifts, or is noise."


class Changes(msgspec.Struct, frozen=True, eq=False, array_like=True):
    is_start: Array  # 1 at each window where some node sees a stretch begin
    noise: int
    has_words: int


class FindChanges(Query[Changes]):
    """Where your stretches begin, and how noisy your windows' likeness is. The `heaviest` weight counts as 1."""

    n_windows: int
    heaviest: int
    phase = "stretches"
    reply_type = Changes

    def answer(self, context: NodeContext) -> Changes:
        likeness, windows = _likeness(context)
        is_start = np.zeros(self.n_windows, np.uint8)
        with one_thread():
            is_start[windows[likeness.changes()]] = 1
            variance = (likeness.noise() * context.weight / self.heaviest) ** 2
        return Changes(is_start, min(round(_NOISE_PARTS * variance), _LARGEST), int(likeness.has_words))

    def merge(self, replies: Sequence[Changes]) -> Changes:
        is_start = np.max([each.is_start for each in replies], axis=0)
        return Changes(is_start, sum(each.noise for each in replies), max(each.has_words for each in replies))

    def is_valid(self, reply: Changes, nodes: Sequence[int]) -> bool:
        return fits(reply.is_start, (self.n_windows,), 1) and 0 <= reply.noise <= len(nodes) * _LARGEST

    def max_cells(self, n_nodes: int) -> int:
        return self.n_windows


class _AboutGroups(Query[Array]):
    """Asks for figures about groups of windows, as a sum of whole numbers.

    The next `lengths[i]` windows are in group `groups[i]`, from 1, or in none. `noise` is the sum of all nodes'.
    """

    lengths: Array
    groups: Array
    noise: int
    heaviest: int
    unsmoothed: int  # 1 to judge by each window's own features, as the vote does
    reply_type = Array

    @property
    def n_groups(self) -> int:
        return int(self.groups.max())

    def figures(self, likeness: Likeness, groups: Array, unit: float, windows: Array) -> Array:
        """The node's answer, given the group of each of its `windows`, and what it counts as one penalty."""
        raise NotImplementedError

    def answer(self, context: NodeContext) -> Array:
        likeness, windows = _likeness(context, bool(self.unsmoothed))
        unit = PENALTY * np.sqrt(max(self.noise, 1) / _NOISE_PARTS) * self.heaviest / context.weight
        with one_thread():
            figures = self.figures(likeness, self.groups.repeat(self.lengths.astype(np.intp))[windows], unit, windows)
        return np.rint(figures).clip(-_LARGEST, _LARGEST).astype(np.int64).ravel()

    def merge(self, replies: Sequence[Array]) -> Array:
        return np.sum(replies, axis=0)

    def is_valid(self, reply: Array, nodes: Sequence[int]) -> bool:
        return fits(reply, (self.max_cells(len(nodes)),), len(nodes) * _LARGEST, -len(nodes) * _LARGEST)


class CompareStretches(_AboutGroups):
    """The squared distance between every two groups' means, as the upper triangle of a matrix."""

    phase = "stretches"

    def figures(self, likeness: Likeness, groups: Array, unit: float, windows: Array) -> Array:
        return likeness.distances(groups, self.n_groups)[np.triu_indices(self.n_groups, 1)] * _DISTANCE_PARTS / unit

    def max_cells(self, n_nodes: int) -> int:
        return self.n_groups * (self.n_groups - 1) // 2


class ContrastStretches(_AboutGroups):
    """The gaps, deviations and steps of `Likeness.contrasts`, and then the deviations' squares."""

    sides: Array
    phase = "stretches"

    def figures(self, likeness: Likeness, groups: Array, unit: float, windows: Array) -> Array:
        contrasts = likeness.contrasts(groups, self.sides) * _CONTRAST_PARTS / unit
        return np.vstack([contrasts, contrasts[1] ** 2])

    def max_cells(self, n_nodes: int) -> int:
        return 4 * len(self.sides)


class RateStretches(_AboutGroups):
    """What each window from `start` to `stop` costs in each group beyond its cheapest, up to a limit."""

    start: int
    stop: int
    phase = "stretches"

    def figures(self, likeness: Likeness, groups: Array, unit: float, windows: Array) -> Array:
        is_wanted = (self.start <= windows) & (windows < self.stop)
        own, costs = (
            likeness.costs(groups, self.n_groups)[is_wanted].T,
            np.zeros((self.n_groups, self.stop - self.start)),
        )
        costs[:, windows[is_wanted] - self.start] = (own - own.min(axis=0)) * _COST_PARTS / unit
        return costs.clip(max=_MOST_COST)

    def max_cells(self, n_nodes: int) -> int:
        return self.n_groups * (self.stop - self.start)


async def with_stretches(tree: Tree, job: Job, voted: Verdict) -> Verdict:
    """The verdict on a job's windows, given that of the vote. With `k`, and no node with words, the vote's stands."""
    k = job.options.k
    is_log = job.numbers is not None and all(voter.has_view and voter.other_counts for voter in job.voters)
    if not is_log or job.n_objects < _LEAST_WINDOWS or not 1 < (k or 2) <= _MOST_STRETCHES:
        return voted
    changes = await tree.ask(FindChanges(job.n_objects, max(job.weights)))
    if k and not changes.has_words:
        return voted
    labels = await _lasting_states(tree, job, changes)
    clear = await _clear_states(tree, job, changes, voted.labels, int(labels.max()))
    if k and (clear is not None or labels.max() < k):
        return voted
    labels = labels if clear is None else clear
    n_states, objects = int(labels.max()), to_learn_from(job, labels)
    await tree.ask(Study(objects, labels[in_order(objects, job.n_objects)], n_states, guess=True))
    if n_states == 1:
        return Verdict(labels, SparseTally.undisputed(Clustering(labels, 1)), notes=[_ONE_STATE], structure=False)
    guessing = replace(job, voters=[replace(voter, n_clusters=n_states) for voter in job.voters])
    return Verdict(labels, (await count(tree, guessing, n_states))[1], structure=True)


async def _lasting_states(tree: Tree, job: Job, changes: Changes) -> Array:
    """Each window's state, from 1. Ward's tree is built on an even sample of the stretches."""
    stretches = np.cumsum(changes.is_start, dtype=np.intp).clip(min=1)
    sampled = evenly(np.arange(1, stretches[-1] + 1), _MOST_STRETCHES)
    groups = (np.searchsorted(sampled, stretches) + 1) * np.isin(stretches, sampled)
    states, _ = await _joined(tree, job, changes, groups, unsmoothed=False)
    if states.max() == 1:
        return np.ones(job.n_objects, np.uint16)
    about, costs = _about(states, job, changes), np.empty((states.max(), job.n_objects), np.float32)
    for block in blocks(job.n_objects, len(costs)):
        costs[:, block] = (await tree.ask(RateStretches(*about, block.start, block.stop))).reshape(len(costs), -1)
    return np.unique(cheapest_path(costs.T / _COST_PARTS), return_inverse=True)[1].astype(np.uint16) + 1


async def _clear_states(tree: Tree, job: Job, changes: Changes, voted: Array, n_lasting: int) -> Array | None:
    """The vote's clusters joined into states, if single windows show those clearly and stretches may have missed them.

    Where nodes see changes, their noise is taken to be all one, so that many nodes do not make a blur seem clear.
    """
    groups = np.unique(voted, return_inverse=True)[1] + 1
    states, (gaps, deviations, _, variances) = await _joined(tree, job, changes, groups, unsmoothed=True)
    lasting = len(states) / (1 + np.count_nonzero(np.diff(states)))
    is_missed = lasting < _BRIEF_WINDOWS or states.max() > n_lasting or states.max() == job.options.k
    if not is_missed or (changes.has_words and lasting < _LEAST_WITH_WORDS):
        return None
    last = clarities(gaps, deviations**2 if changes.is_start.mean() > _FEW_CHANGES else variances)[-1]
    return states if last > (_CLEAR_WITH_WORDS if changes.has_words else _CLEAR) else None


async def _joined(tree: Tree, job: Job, changes: Changes, groups: Array, unsmoothed: bool) -> tuple[Array, Array]:
    """The state of each window that has a group, both from 1, and the contrasts of the splits that make the states."""
    k, sizes = job.options.k, np.bincount(groups)[1:]
    if len(sizes) == 1:
        return groups, np.zeros((4, 0))
    distances, triangle = np.zeros((len(sizes), len(sizes))), np.triu_indices(len(sizes), 1)
    distances[triangle] = await tree.ask(CompareStretches(*_about(groups, job, changes, unsmoothed))) / _DISTANCE_PARTS
    # One split more than may be made shows how much would be left after the last.
    sides, gains = ward_splits(distances + distances.T, sizes, k or MOST_STATES + 1)
    sides = sides if k else sides[: most_splits(gains)]
    _, members, finest = np.unique(sides, axis=1, return_index=True, return_inverse=True)
    query = ContrastStretches(*_about(np.r_[0, finest + 1][groups], job, changes, unsmoothed), sides[:, members])
    gaps, _, steps, variances = contrasts = (await tree.ask(query)).reshape(4, -1).astype(float)
    clarity, is_step = clarities(gaps, variances), steps > _LEAST_STEP * gaps
    n_splits = len(sides) if k else count_worth_making(gains, clarity, is_step, bool(changes.has_words), unsmoothed)
    states = np.unique(sides[:n_splits], axis=1, return_inverse=True)[1]
    return np.r_[0, states + 1].astype(np.uint16)[groups], contrasts[:, :n_splits]


def _about(groups: Array, job: Job, changes: Changes, unsmoothed: bool = False) -> tuple[Array, Array, int, int, int]:
    """The fields of a query about the windows in these groups."""
    starts = np.r_[0, np.flatnonzero(np.diff(groups)) + 1]
    lengths = np.diff(starts, append=len(groups)).astype(np.uint32)
    return lengths, groups[starts].astype(np.uint16), changes.noise, max(job.weights), int(unsmoothed)


def _likeness(context: NodeContext, unsmoothed: bool = False) -> tuple[Likeness, Array]:
    """The likeness of the node's windows, and which of the job's windows those are."""
    if not isinstance(holding := context.held, ViewHolding) or holding.view.likeness is None:
        raise BadMessageError("a query about stretches of time reached a node that has no windows")
    windows = np.flatnonzero(holding.rows >= 0)
    return Likeness(holding.view.points[holding.rows[windows]]) if unsmoothed else holding.view.likeness, windows
