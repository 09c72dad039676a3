"""The geometry of the report's picture of the tree: on the nodes' own places, or else laid out by its shape."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from treevote.ensemble.clustering import Array
from treevote.protocol.outcome import LinkTraffic

_WIDTH = 600
_MAX_HEIGHT = 520
_N_LEVELS = 5
_MAX_NAMED = 24
_MAX_DOTS = 1_000


@dataclass(frozen=True)
class Dot:
    link: LinkTraffic
    x: int
    y: int
    is_leaf: bool
    level: int | None  # of its energy, where that is known


@dataclass(frozen=True)
class Drawing:
    width: int
    height: int
    edges: list[tuple[int, str]]  # a level of load and a path, lightest first
    sink: tuple[int, int]  # the coordinator's place, which is its child's if it has only one
    top_level: int  # of the load on the coordinator's busiest link
    dots: list[Dot]  # in preorder; only the first in a very large tree
    dot_radius: float
    is_named: bool  # whether there is room to write names
    is_in_columns: bool  # whether there is room right of the leaves


def draw_tree(
    links: Sequence[LinkTraffic], places: Mapping[str, Sequence[float]], joules: Mapping[str, float]
) -> Drawing:
    """`links` are in preorder. A place's third coordinate is left out: the picture is a floor plan."""
    tops = [position for position, link in enumerate(links) if link.parent is None]
    first = int(len(tops) > 1)  # the first node's position: before it comes the coordinator, if it has its own
    index = {link.node: position for position, link in enumerate(links, first)}
    parents = [0] * first + [0 if link.parent is None else index[link.parent] for link in links]
    relays = set(parents[1:])
    depths, spans = _depths_and_spans(parents, relays)
    is_named, is_in_columns = len(links) <= _MAX_NAMED, False
    if places:
        points = np.array([places[link.node][:2] for link in links]) * [1, -1]
        points = _fitted(np.vstack([*[points[tops].mean(axis=0)] * first, points]), 45 if is_named else 20)
    elif len(links) > 4 and len(relays) == len(parents) - 1:
        points = _snake(len(links))
    elif is_named and depths.max() <= 4:
        points, is_in_columns = np.c_[50 + depths * 370 / max(depths.max(), 1), 14 + spans * 32], True
    else:
        angles = 2 * math.pi * spans / (len(parents) - len(relays))
        points = _fitted(np.c_[np.cos(angles), np.sin(angles)] * depths[:, None], 45 if is_named else 20)
    spots = points.round().astype(int).tolist()

    edges: dict[int, str] = defaultdict(str)
    loads = _levels([link.size_bytes for link in links])
    for (x, y), parent, load in list(zip(spots, parents, [0] * first + loads, strict=True))[1:]:
        from_x, from_y = spots[parent]
        middle = (from_x + x) // 2
        edges[load] += f"M{from_x} {from_y}" + (f"C{middle} {from_y} {middle} {y} " if is_in_columns else "L")
        edges[load] += f"{x} {y}"
    energies = _levels([joules.get(link.node, 0) for link in links])
    dots = [
        Dot(
            links[at],
            spots[first + at][0],
            spots[first + at][1],
            first + at not in relays,
            energies[at] if joules else None,
        )
        for at in range(len(links) if len(links) <= _MAX_DOTS else 1)
    ]
    height = max(y for _, y in spots) + 40
    dot_radius = round(min(max(50 / math.sqrt(len(links)), 2), 6), 1)
    sink, top_level = (spots[0][0], spots[0][1]), max(loads[top] for top in tops)
    return Drawing(_WIDTH, height, sorted(edges.items()), sink, top_level, dots, dot_radius, is_named, is_in_columns)


def _depths_and_spans(parents: Sequence[int], relays: set[int]) -> tuple[Array, Array]:
    """Each node's depth, and the middle of its subtree's leaves, which are one unit wide each."""
    from treevote.protocol import tree_shape  # networkx is slow to load, and most reports have no tree

    rooted, is_leaf = [None, *parents[1:]], [int(node not in relays) for node in range(len(parents))]
    leaves_before = np.cumsum(is_leaf) - is_leaf
    return np.array(tree_shape.depths(rooted)), leaves_before + np.array(tree_shape.subtree_sums(rooted, is_leaf)) / 2


def _fitted(points: Array, margin: int) -> Array:
    """Centred in the picture, at one scale for both axes."""
    points = points - points.min(axis=0)
    extent = points.max(axis=0)
    points = points / (max(extent / [_WIDTH - 2 * margin, _MAX_HEIGHT - 2 * margin]) or 1)
    return points + np.array([(_WIDTH - points[:, 0].max()) / 2, 36])


def _snake(n_nodes: int) -> Array:
    """A chain, folded to and fro."""
    per_row = max(math.ceil(math.sqrt(1.5 * n_nodes)), 4)
    rows, columns = np.divmod(np.arange(n_nodes), per_row)
    return _fitted(np.c_[np.where(rows % 2, per_row - 1 - columns, columns), 0.7 * rows], 55)


def _levels(values: Sequence[float]) -> list[int]:
    """Equal steps from the least value to the greatest, on a log scale."""
    logs = np.log(np.maximum(values, max(values) * 1e-6 or 1))
    return np.minimum(_N_LEVELS * (logs - logs.min()) / (np.ptp(logs) or 1), _N_LEVELS - 1).astype(int).tolist()
