"""The report's tables of clusters: against each other, against known classes, and by their columns' means."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from treevote.ensemble.clustering import Array, Clustering
from treevote.protocol.outcome import Outcome

MAX_RELATED = 60  # clusters in the heat map and the hierarchy
ROW_HEIGHT = 22

_MAX_SIDE = 24
_MAX_MEANS = 40
_N_SHADES = 20
_MAP_SIDE = 1000
_BRANCH_WIDTH = 300


@dataclass(frozen=True)
class Leaf:
    number: int
    stability: float
    start: int  # its band of the heat map
    length: int


@dataclass(frozen=True)
class Relations:
    """The clusters in the order of their hierarchy, in which those that are often put together are neighbours."""

    leaves: list[Leaf]
    side: int
    patches: list[tuple[float, str]]  # an opacity and a path
    branches: str  # a path, with each leaf at x = 0 in the middle of its row
    width: int


@dataclass(frozen=True)
class ClassTable:
    """The largest classes against the largest clusters, ordered so that agreement makes a diagonal."""

    clusters: list[int]
    rows: list[tuple[str, int, list[int]]]  # a class's name, its size, and its objects in each of `clusters`
    is_whole: bool


@dataclass(frozen=True)
class MeansRow:
    node: str
    column: str
    cells: list[tuple[float | None, float]]  # by cluster: the mean, and its shade, from 0 to 1


def relations(outcome: Outcome) -> Relations | None:
    if not 2 <= len(outcome.clusters) <= MAX_RELATED:
        return None
    merges = outcome.hierarchy()
    order = merges[-1].left + merges[-1].right
    places = np.searchsorted(outcome.clusters, order)
    together = outcome.coassociation[np.ix_(places, places)]
    # A tiny cluster keeps a band that can be seen.
    sizes = np.array(outcome.sizes)[places]
    edges = np.cumsum([0, *np.maximum(sizes, sizes.sum() / 100)])
    edges = np.rint(_MAP_SIDE * edges / edges[-1]).astype(int).tolist()
    leaves = [Leaf(number, together[at, at], edges[at], edges[at + 1] - edges[at]) for at, number in enumerate(order)]

    shades, patches = np.rint(_N_SHADES * together).astype(int), dict[int, str]()
    for row, column in np.argwhere(shades).tolist():
        down, across, shade = leaves[row], leaves[column], int(shades[row, column])
        block = f"M{across.start} {down.start}h{across.length}v{down.length}H{across.start}z"
        patches[shade] = patches.get(shade, "") + block

    # A group is known by its first cluster.
    ends = {number: (0, ROW_HEIGHT * (at + 0.5)) for at, number in enumerate(order)}
    branches = ""
    for merge in merges:
        (left_x, left_y), (right_x, right_y) = ends[merge.left[0]], ends[merge.right[0]]
        x = round(_BRANCH_WIDTH * (1 - merge.coassociation))
        ends[merge.left[0]] = x, (left_y + right_y) / 2
        branches += f"M{left_x} {left_y:g}H{x}V{right_y:g}H{right_x}"
    opacities = [(shade / _N_SHADES, path) for shade, path in patches.items()]
    return Relations(leaves, _MAP_SIDE, opacities, branches, _BRANCH_WIDTH)


def class_table(outcome: Outcome, truth: Clustering, names: Sequence[str]) -> ClassTable:
    """Class `c` of `truth` is called `names[c - 1]`."""
    both = (truth.labels > 0) & (outcome.labels >= 0)
    table = np.zeros((truth.n_clusters, len(outcome.clusters)), int)
    np.add.at(table, (truth.labels[both] - 1, np.searchsorted(outcome.clusters, outcome.labels[both])), 1)
    rows, columns = _largest(table.sum(axis=1)), np.sort(_largest(table.sum(axis=0)))
    shown = table[np.ix_(rows, columns)]
    order = np.argsort(shown.argmax(axis=1), kind="stable")
    return ClassTable(
        [outcome.clusters[column] for column in columns],
        [(names[rows[at]], int(table[rows[at]].sum()), shown[at].tolist()) for at in order],
        shown.sum() == table.sum(),
    )


def means_rows(outcome: Outcome) -> list[MeansRow]:
    rows = []
    for means in outcome.means:
        for column, values in zip(means.columns, zip(*means.values, strict=True), strict=True):
            known = [value for value in values if value is not None]
            low, high = min(known, default=0), max(known, default=0)
            # Means that hardly differ all stay pale.
            scale = max(high - low, max(high, -low) / 5) or 1
            places = [0 if value is None else (value - low) / scale for value in values]
            rows.append(MeansRow(means.node, column, list(zip(values, places, strict=True))[:_MAX_MEANS]))
    return rows


def _largest(sizes: Array) -> Array:
    return np.argsort(-sizes, kind="stable")[: min(np.count_nonzero(sizes), _MAX_SIDE)]
