"""Who can talk to whom, and breadth-first search over it.

Node `i`'s neighbours are the set bits of the integer `graph[i]`. A wide radius links nearly every pair: at 10,000
nodes that is 13 MB as bits, where lists of edges take gigabytes.
"""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from treevote.ensemble.clustering import Array

Graph = list[int]
Place = tuple[float, ...]

# On a ring every node is a centre, and proving so takes a search from each.
_MAX_SEARCHES = 64


def linked(n_nodes: int, pairs: Iterable[tuple[int, int]]) -> Graph:
    graph = [0] * n_nodes
    for first, second in pairs:
        graph[first] |= 1 << second
        graph[second] |= 1 << first
    return graph


def within(places: Sequence[Place], radius: float) -> Graph:
    """The disk graph. Each node is its own neighbour."""
    from scipy.spatial.distance import cdist

    points = np.array(places)
    graph: Graph = []
    for start in range(0, len(points), 128):
        # The margin keeps a grid whose spacing is the radius whole, though 0.4 - 0.3 > 0.1 in floating point.
        near = cdist(points[start : start + 128], points) <= radius * (1 + 1e-9)
        graph += (int.from_bytes(row.tobytes(), "little") for row in np.packbits(near, axis=1, bitorder="little"))
    return graph


def members(bits: int) -> Iterator[int]:
    """The nodes of a set, ascending."""
    while bits:
        lowest = bits & -bits
        yield lowest.bit_length() - 1
        bits ^= lowest


def breadth_first(graph: Graph, top: int) -> dict[int, int | None]:
    """The parent of each node that `top` reaches, nearest nodes first."""
    parents: dict[int, int | None] = {top: None}
    unseen = (1 << len(graph)) - 1 - (1 << top)
    queue = [top]
    for node in queue:
        if found := graph[node] & unseen:
            unseen ^= found
            for child in members(found):
                parents[child] = node
                queue.append(child)
    return parents


def largest_part(graph: Graph) -> list[int]:
    """The nodes of the largest connected part, ascending."""
    seen: set[int] = set()
    largest: list[int] = []
    for node in range(len(graph)):
        if node not in seen:
            part = breadth_first(graph, node)
            seen.update(part)
            largest = max(largest, sorted(part), key=len)
    return largest


def centre(graph: Graph) -> int:
    """A node of the largest part with the fewest hops to the node farthest from it.

    Each search bounds every node's eccentricity from below. Searching by turns from the most promising node and from
    the node farthest from that one nearly always proves a centre within a few searches.
    """
    part = largest_part(graph)
    at_least = np.zeros(len(part), np.int64)
    best, fewest = part[0], len(graph)
    source = 0
    for search in range(_MAX_SEARCHES):
        hops = _hops(graph, part[source], part)
        farthest = int(hops.max())
        if farthest < fewest:
            best, fewest = part[source], farthest
        at_least = np.maximum(at_least, np.maximum(hops, farthest - hops))
        if at_least.min() >= fewest:
            break
        source = int(at_least.argmin() if search % 2 else hops.argmax())
    return best


def _hops(graph: Graph, source: int, part: list[int]) -> Array:
    hops: dict[int | None, int] = {None: -1}
    for node, parent in breadth_first(graph, source).items():
        hops[node] = hops[parent] + 1
    return np.array([hops[node] for node in part])
