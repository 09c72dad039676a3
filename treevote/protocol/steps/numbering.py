"""The numbers by which users know the consensus clusters."""

from collections.abc import Mapping

import numpy as np

from treevote.ensemble.clustering import Array, first_appearances
from treevote.ensemble.ids import Ids
from treevote.ensemble.matching import best_matching, cross_count
from treevote.errors import InputError
from treevote.phrases import counted, listed, quoted
from treevote.protocol.job import Numbering

# Clusters are the same state if they share this part of the objects that either has, among those known before.
_SAME_STATE = 0.2


def earlier_numbers(earlier: Numbering, ids: Ids | None, n_objects: int) -> Array:
    """Shape (n_objects, 2): each object's cluster number in the earlier result and its former one, or -1."""
    former = np.full(len(earlier.clusters), -1) if earlier.former is None else earlier.former
    known = np.vstack([np.column_stack([earlier.clusters, former]), [-1, -1]])
    if ids is None and earlier.ids is None:
        numbers = known[:-1] if len(earlier.clusters) == n_objects else np.full((n_objects, 2), -1)
    else:
        own = Ids.of_rows(n_objects) if ids is None else ids
        numbers = known[own.positions_in(Ids.of_rows(len(earlier.clusters)) if earlier.ids is None else earlier.ids)]
    if earlier.is_given and (numbers < 0).all():
        raise InputError("The result given to --align-to is about other objects than these. Check the file.")
    return numbers


def number_clusters(labels: Array, earlier: Array | None, first_free: int) -> dict[int, int]:
    """The number for each label in use.

    A cluster keeps the number of its partner among the `earlier` numbers of the same objects, or else takes back a
    former one. The others count from `first_free`, largest first and then by first object, so a number never passes
    to a new cluster.
    """
    sizes = np.bincount(labels)
    in_order = sorted(first_appearances(labels, None).tolist(), key=lambda label: -sizes[label])
    numbers: dict[int, int] = {}
    if earlier is not None and (earlier >= 0).any():
        now, former = earlier.T
        known, codes = np.unique(np.r_[-1, now, np.where(former == now, -1, former)], return_inverse=True)
        table = cross_count(np.tile(labels, 2), len(sizes) - 1, codes[1:], len(known) - 1)[np.array(in_order) - 1]
        n_known = np.bincount(labels[(earlier >= 0).any(axis=1)], minlength=len(sizes))[in_order, None]
        table = np.where(table >= _SAME_STATE * (n_known + table.sum(axis=0) - table), table, 0)
        pairs = zip(*best_matching(table), strict=True)
        numbers = {in_order[row]: int(known[column + 1]) for row, column in pairs if table[row, column]}
    new = [label for label in in_order if label not in numbers]
    return numbers | {label: number for number, label in enumerate(new, first_free)}


def about_changes(numbers: Array, earlier: Array, names: Mapping[int, str]) -> list[str]:
    """What appeared, vanished and moved, given each object's number now and in `earlier_numbers`."""

    def clusters(which: Array) -> str:
        titles = [
            f"{number} ({quoted(names[number])})" if number in names else str(number) for number in which.tolist()
        ]
        return f"cluster{'s' * (len(titles) > 1)} {listed(titles)}"

    before = earlier[:, 0]
    if not (shared := before >= 0).any():
        return ["These windows and the timeline's have none in common, so every cluster has a new number."]
    changes = []
    if len(appeared := np.setdiff1d(numbers, before)):
        changes.append(f"{clusters(appeared)} appeared")
    if len(vanished := np.setdiff1d(before[shared], numbers)):
        changes.append(f"{clusters(vanished)} vanished")
    if n_moved := int(np.count_nonzero(numbers[shared] != before[shared])):
        changes.append(f"{n_moved:,} of {counted(int(shared.sum()), 'object')} moved to another cluster")
    return [f"Since the earlier result, {listed(changes)}."] if changes else []
