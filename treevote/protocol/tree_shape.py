"""The shape of a tree that is given as each node's parent. None stands for the coordinator, above every top node."""

from collections.abc import Mapping, Sequence

import networkx as nx

Parents = Sequence[int | None]

_COORDINATOR = -1


def preorder(parents: Mapping[int, int | None]) -> list[int]:
    """The nodes that lead up to the coordinator. Siblings keep the order of `parents`."""
    return list(nx.dfs_preorder_nodes(_graph(parents), _COORDINATOR))[1:]


def children(parents: Parents) -> dict[int | None, list[int]]:
    """Each node's children, ascending, and the top nodes under None."""
    below = nx.to_dict_of_lists(_graph(dict(enumerate(parents))))
    return {None: below.pop(_COORDINATOR), **below}


def depths(parents: Parents) -> list[int]:
    """Each node's hops from its top node."""
    hops = nx.single_source_shortest_path_length(_graph(dict(enumerate(parents))), _COORDINATOR)
    return [hops[node] - 1 for node in range(len(parents))]


def subtree_sums(parents: Parents, values: Sequence[int]) -> list[int]:
    """The sum of `values` over each node and all below it."""
    sums = list(values)
    for node in nx.dfs_postorder_nodes(_graph(dict(enumerate(parents))), _COORDINATOR):
        if node != _COORDINATOR and (parent := parents[node]) is not None:
            sums[parent] += sums[node]
    return sums


def heights(parents: Parents) -> list[int]:
    """Each node's hops to the farthest leaf below it."""
    layers = nx.topological_generations(_graph(dict(enumerate(parents))).reverse(copy=False))
    found = {node: height for height, layer in enumerate(layers) for node in layer}
    return [found[node] for node in range(len(parents))]


def _graph(parents: Mapping[int, int | None]) -> nx.DiGraph:
    graph = nx.empty_graph([_COORDINATOR], nx.DiGraph)
    graph.add_edges_from((_COORDINATOR if parent is None else parent, node) for node, parent in parents.items())
    return graph
