"""The numbers by which users know the consensus clusters."""

import numpy as np

from treevote.ensemble.clustering import Array, first_appearances
from treevote.ensemble.ids import Ids
from treevote.ensemble.matching import best_matching, cross_count
from treevote.errors import InputError
from treevote.protocol.job import Numbering


def earlier_numbers(earlier: Numbering, ids: Ids | None, n_objects: int) -> Array:
    """Each object's cluster number in the earlier result, or -1."""
    if ids is None and earlier.ids is None:
        numbers = earlier.clusters if len(earlier.clusters) == n_objects else np.full(n_objects, -1)
    else:
        own, theirs = ids or Ids.of_rows(n_objects), earlier.ids or Ids.of_rows(len(earlier.clusters))
        numbers = np.r_[earlier.clusters, -1][own.positions_in(theirs)]
    if (numbers < 0).all():
        raise InputError("The result given to --align-to is about other objects than these. Check the file.")
    return numbers


def number_clusters(labels: Array, earlier: Array | None, first_free: int) -> dict[int, int]:
    """The number for each label in use.

    A cluster keeps the number of its partner among the `earlier` numbers of the same objects. The others count
    from `first_free`, largest first and then by first object, so a number never passes to a new cluster.
    """
    sizes = np.bincount(labels)
    in_order = sorted(first_appearances(labels, None).tolist(), key=lambda label: -sizes[label])
    numbers = {}
    if earlier is not None:
        known, codes = np.unique(np.r_[-1, earlier], return_inverse=True)
        table = cross_count(labels, len(sizes) - 1, codes[1:], len(known) - 1)[np.array(in_order) - 1]
        pairs = zip(*best_matching(table), strict=True)
        numbers = {in_order[row]: int(known[column + 1]) for row, column in pairs if table[row, column]}
    new = [label for label in in_order if label not in numbers]
    return numbers | {label: number for number, label in enumerate(new, first_free)}
