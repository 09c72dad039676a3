"""Who can talk to whom, and breadth-first search over it.

Neighbours are found when a search asks for them. A wide radius links nearly every pair, and a list of those edges
takes 400 MB at 2,000 nodes.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Self

import networkx as nx
import numpy as np

Place = tuple[float, ...]
Parents = dict[int, int | None]

# On a ring every node is a centre, and proving so takes a search from each.
_MAX_SEARCHES = 64


class Graph:
    """`neighbours` gives those of a node, ascending."""

    def __init__(self, n_nodes: int, neighbours: Callable[[int], Sequence[int]]) -> None:
        self.n_nodes, self.neighbours = n_nodes, neighbours
        self._nodes = nx.empty_graph(n_nodes)

    @classmethod
    def linked(cls, n_nodes: int, pairs: Iterable[tuple[int, int]]) -> Self:
        graph = nx.empty_graph(n_nodes)
        graph.add_edges_from(pairs)
        return cls(n_nodes, [sorted(graph[node]) for node in graph].__getitem__)

    @classmethod
    def within(cls, places: Sequence[Place], radius: float) -> Self:
        """The disk graph. Each node is its own neighbour."""
        from scipy.spatial import KDTree

        tree = KDTree(places)
        # The margin keeps a grid whose spacing is the radius whole, though 0.4 - 0.3 > 0.1 in floating point.
        reach = radius * (1 + 1e-9)
        return cls(len(places), lambda node: tree.query_ball_point(tree.data[node], reach, return_sorted=True))

    def breadth_first(self, top: int, neighbours: Callable[[int], Iterable[int]] | None = None) -> Parents:
        """The parent of each node that `top` reaches, nearest nodes first. `neighbours` narrows the graph's own."""

        def lazily(node: int) -> Iterator[int]:
            """networkx asks as it queues a node, and in a dense graph is done before it gets to most."""
            yield from (neighbours or self.neighbours)(node)

        edges = nx.generic_bfs_edges(self._nodes, top, lazily)
        return {top: None} | {child: parent for parent, child in edges}

    def largest_part(self) -> list[int]:
        """The nodes of the largest connected part, ascending."""
        seen: set[int] = set()
        largest: list[int] = []
        for node in range(self.n_nodes):
            if node not in seen:
                part = self.breadth_first(node)
                seen.update(part)
                largest = max(largest, sorted(part), key=len)
        return largest

    def centre(self) -> int:
        """A node of the largest part with the fewest hops to the node farthest from it.

        Each search bounds every node's eccentricity from below. Searching by turns from the most promising node and
        from the node farthest from that one nearly always proves a centre within a few searches, where `nx.center`
        searches from every node.
        """
        part = self.largest_part()
        at_least = np.zeros(len(part), np.int64)
        best, fewest = part[0], self.n_nodes
        source = 0
        for search in range(_MAX_SEARCHES):
            found: dict[int | None, int] = {None: -1}
            for node, parent in self.breadth_first(part[source]).items():
                found[node] = found[parent] + 1
            hops = np.array([found[node] for node in part])
            farthest = int(hops.max())
            if farthest < fewest:
                best, fewest = part[source], farthest
            at_least = np.maximum(at_least, np.maximum(hops, farthest - hops))
            if at_least.min() >= fewest:
                break
            source = int(at_least.argmin() if search % 2 else hops.argmax())
        return best
