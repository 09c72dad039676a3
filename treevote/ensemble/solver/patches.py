"""Where each node sees a patch, a cluster may have parts that nothing joins."""

import numpy as np

from treevote.ensemble.clustering import MISSING, Array
from treevote.ensemble.solver import tuning
from treevote.ensemble.solver.cells import is_best
from treevote.ensemble.solver.sample import LabelSample, by_size


def connected_parts(panel: LabelSample, solution: Array) -> Array:
    """The solution, with each cluster cut into the parts that the nodes' own labels for it hold together."""
    cells, k = panel.cells(solution), int(solution.max())
    # A few strays in a large cluster of the node's hold nothing together.
    holds = cells.is_main & (cells.count >= np.minimum(tuning.MATCH_SHARE * cells.row_total, tuning.STRAY_OBJECTS))
    main_rows = np.full((panel.n_nodes, k + 1), -1)
    main_rows[cells.node[holds], cells.column[holds] + 1] = cells.row[holds]
    places = panel.node_of_row[panel.rows] * (k + 1) + panel.by_label(solution)
    is_held = main_rows.take(places) == panel.rows
    parts = _components(panel, places, is_held)
    # An object that no such label holds stays with the largest part.
    loose = np.bincount(parts)[parts] == 1
    largest = np.zeros(k + 1, np.intp)
    chosen = is_best(solution, np.bincount(parts)[parts])
    largest[solution[chosen]] = parts[chosen]
    return by_size((np.where(loose, largest[solution], parts) + 1) * (solution != MISSING))


def n_adrift(panel: LabelSample, solution: Array) -> int:
    """How many objects nothing joins to the greater part of their cluster."""
    parts = connected_parts(panel, solution)
    sizes = np.bincount(parts)[parts]
    return int(len(solution) - sizes[is_best(solution, sizes)].sum())


def _components(panel: LabelSample, groups: Array, is_used: Array) -> Array:
    """Each object's component, when the labels that are used join the objects of each group."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    ends = panel.object_of_label[is_used], groups[is_used] + panel.n_objects
    size = panel.n_objects + int(groups.max()) + 1
    graph = coo_array((np.ones(len(ends[0]), bool), ends), (size, size))
    return connected_components(graph, directed=False)[1][: panel.n_objects]
