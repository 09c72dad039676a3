"""A run with examples: they hold their objects in place, and the nodes place the rest around them."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from itertools import count
from typing import Self

import numpy as np

from treevote.ensemble.clustering import MISSING
from treevote.ensemble.ids import Ids
from treevote.ensemble.matching import cross_count
from treevote.errors import InputError, Option
from treevote.numerics.arrays import Array
from treevote.protocol.job import Job, Numbering, Options, Verdict
from treevote.protocol.methods.vote.run_off import count_and_run_off, to_learn_from
from treevote.protocol.steps.numbering import earlier_numbers
from treevote.protocol.tree import Tree

# A cluster is a further state if examples are under this share as dense in it as in the cluster where they are densest.
_NEW_STATE = 0.25
_LOST_SHARE = 0.3  # of a state's guides: see `_steadied`
# Where every state has this many held examples, guides would only add an earlier model's errors.
_WELL_TAUGHT = 100


@dataclass(frozen=True, eq=False)
class Examples:
    """The examples among a job's objects."""

    labels: Array  # from 1, or `MISSING`
    is_held: Array
    states: list[int]  # the number that each label has in `Options.examples`
    names: dict[int, str]  # by that number

    @classmethod
    def of(cls, options: Options, ids: Ids | None, labelled: Array) -> Self | None:
        """None if there are none. Where `k` is too small, the smallest of the states that only guide give way."""
        if (given := options.examples) is None:
            return None
        held = np.ones(len(given.clusters), np.int64) if given.is_held is None else given.is_held.astype(np.int64)
        known = Numbering(given.ids, given.clusters, former=held, is_given=False)
        numbers, is_held = earlier_numbers(known, ids, len(labelled))[labelled].T
        states, sizes = np.unique(numbers[numbers >= 0], return_counts=True)
        if not len(states):
            if given.is_given:
                raise InputError("No object of {option} is among those measured.", option=Option("examples"))
            return None
        is_taught = np.isin(states, numbers[is_held > 0])
        if options.k is not None and is_taught.sum() > options.k:
            raise InputError(
                "The examples name {count} states, so {option} is too few. Leave it out, or raise it.",
                count=int(is_taught.sum()),
                option=Option("k", options.k),
            )
        states = np.sort(states[np.lexsort((-sizes, ~is_taught))[: options.k]])
        labels = (np.searchsorted(states, numbers) + 1) * np.isin(numbers, states)
        if np.bincount(labels, is_held > 0)[1:].min() >= _WELL_TAUGHT:
            labels *= is_held > 0
        return cls(labels, (is_held > 0) & (labels != MISSING), states.tolist(), given.names)

    def in_numbering(
        self, numbers: dict[int, int], earlier: Numbering | None, first_free: int
    ) -> tuple[dict[int, int], dict[int, str]]:
        """Each label's number, and the names by number. Examples on a timeline have its numbers, and keep them.

        A name that is new there takes the number of the unnamed state that it matches, if there is one.
        """
        own = dict(enumerate(self.states, 1))
        if earlier is not None and not earlier.is_given:
            free = count(max(first_free - 1, *numbers.values(), *self.names, *self.states) + 1)
            numbers = {label: next(free) if each in self.states else each for label, each in numbers.items()}
            for label, state in own.items():
                if state < first_free or numbers[label] >= first_free or numbers[label] in earlier.names:
                    numbers[label] = state
        names = {numbers[label]: self.names[state] for label, state in own.items() if state in self.names}
        return numbers, (earlier.names if earlier else {}) | names


async def taught(
    tree: Tree, job: Job, examples: Examples, untaught: Callable[[Tree, Job], Awaitable[Verdict]]
) -> Verdict:
    """The verdict's first labels are those of the examples. `untaught` finds further states where they are wanted."""
    labels, n_named, k = examples.labels, len(examples.states), job.options.k
    held = examples.labels * examples.is_held
    if not (k == n_named or (k is None and n_named > 1 and np.array_equal(held, labels))):
        labels = _with_further_states(examples, (await untaught(tree, job)).labels.astype(np.intp), k)
    guides = np.where(labels == examples.labels, examples.labels - held, MISSING)
    # A table's few examples gain from learning again on all that they placed. Windows would slide toward a drift.
    for _ in range(2 if job.numbers is None else 1):
        objects = to_learn_from(job, labels)
        labels, tally = await count_and_run_off(tree, job, objects, labels[objects.among(job.n_objects)], held)
    too_few = f"The examples leave room for only {labels.max():,} clusters."
    return Verdict(_steadied(labels, guides), tally, notes=[too_few] if k and labels.max() < k else [])


def _with_further_states(examples: Examples, found: Array, k: int | None) -> Array:
    """The examples' labels, and further ones for those clusters of `found` that are least like a named state."""
    n_named, sizes = len(examples.states), np.bincount(found)[1:]
    table = cross_count(examples.labels, n_named, found, len(sizes))
    density = np.where(sizes > 0, table.sum(axis=0) / np.maximum(sizes, 1), np.inf)
    n_new = k - n_named if k else max(np.count_nonzero(density < _NEW_STATE * density[sizes > 0].max()), 2 - n_named)
    is_home = np.isin(np.arange(len(sizes)), table.argmax(axis=1))
    new = np.lexsort((-sizes, density, is_home))[:n_new]
    renaming = np.zeros(len(sizes) + 1, np.intp)
    renaming[new[~is_home[new]] + 1] = n_named + 1 + np.arange(np.count_nonzero(~is_home[new]))
    labels = np.where(examples.is_held | (renaming[found] == MISSING), examples.labels, renaming[found])
    return np.unique(np.r_[MISSING, labels], return_inverse=True)[1][1:]


def _steadied(labels: Array, guides: Array) -> Array:
    """The labels with the guides put back, unless the nodes lost much of a guided state: then the run must show it.

    A model errs a little, and always toward what is easiest to tell apart. If its errors guided the next run, a name
    would slide off its meaning week by week. A state that has no guides is new, and keeps what it took.
    """
    is_moved = (guides != MISSING) & (labels != guides) & np.isin(labels, guides)
    is_lost = np.bincount(guides, is_moved) > _LOST_SHARE * np.bincount(guides)
    return labels if is_lost.any() else np.where(is_moved, guides, labels)
