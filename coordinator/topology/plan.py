"""The tree that a run uses. It depends only on the set of names, the topology, the seed and what has failed."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence

import msgspec

from treevote.choices import TREE_SHAPES, TreeShape
from treevote.coordinator.topology.graph import Graph, Place, breadth_first, centre, linked, within
from treevote.ensemble.randomness import random_bytes
from treevote.errors import InputError

FAN_OUT = 8
FIELD_SIDE = 50  # of the square on which Ding, Su and Xu scatter their nodes

Edge = tuple[str, str]
Parents = dict[int, int | None]


class Topology(msgspec.Struct, frozen=True, kw_only=True):
    """What the user asked for. A layout, a radius or links take the place of the default fan-out.

    A star or a chain keeps its shape on a layout. With `links`, too, a layout only says where the nodes stand.
    """

    kind: TreeShape = "fanout"
    layout: dict[str, Place] | None = None
    radius: float | None = None
    links: list[Edge] | None = None
    root: str | None = None

    def __post_init__(self) -> None:
        if self.kind not in TREE_SHAPES:
            raise InputError(f'There is no topology "{self.kind}". Choose from {", ".join(TREE_SHAPES)}.')
        if self.radius is not None and not 0 < self.radius < math.inf:
            raise InputError(f"--radius must be a distance above 0, not {self.radius:g}.")
        if self.radius is not None and self.links is not None:
            raise InputError("--radius and --links both say which nodes can talk. Give one of them.")
        if self.kind in ("star", "chain") and (self.radius is not None or self.links is not None):
            option = "--radius" if self.links is None else "--links"
            raise InputError(f"--topology {self.kind} and {option} both decide the tree. Give one of them.")
        points = (self.layout or {}).values()
        if len(set(map(len, points))) > 1 or not all(abs(value) < 1e12 for point in points for value in point):
            raise InputError("Every place in a layout needs the same number of coordinates, each below 10^12.")

    @property
    def is_disk(self) -> bool:
        """Whether distance decides which nodes can talk."""
        has_geometry = self.layout is not None or self.radius is not None
        return self.links is None and (self.kind == "disk" or (self.kind == "fanout" and has_geometry))

    @property
    def named_nodes(self) -> list[str]:
        """The nodes that the layout, or else the links, speak of."""
        return list(self.layout or dict.fromkeys(name for link in self.links or () for name in link))


class Plan(msgspec.Struct, frozen=True):
    names: list[str]  # in preorder
    parents: list[int | None]  # None for the top node, whose parent is the coordinator
    unreachable: list[str]
    places: dict[str, Place]  # empty where the topology has none
    radius: float | None  # of a disk graph

    @property
    def depth(self) -> int:
        """The most hops from the top node to any other."""
        depths: list[int] = []
        for parent in self.parents:
            depths.append(0 if parent is None else depths[parent] + 1)
        return max(depths, default=0)


def plan(
    topology: Topology,
    names: Collection[str],
    seed: int,
    broken: Collection[Edge] = (),
    lost: Collection[str] = (),
) -> Plan:
    """A tree over the `names` that are not `lost`, without the `broken` (child, parent) links.

    A root that is lost gives way to the usual choice. Places and links of nodes outside `names` are passed over.
    """
    _check_names(topology, {*names, *lost})
    nodes = sorted(set(names) - set(lost), key=_by_length)
    if not nodes:
        return Plan([], [], [], {}, None)
    index = {name: position for position, name in enumerate(nodes)}
    root = None if topology.root is None else index.get(topology.root)
    failed = set(_indexed(broken, index))
    placed = places(topology, nodes, seed)
    radius = None
    if topology.links is not None:
        parents = _span(_without(linked(len(nodes), _indexed(topology.links, index)), failed), root)
    elif topology.is_disk:
        graph, radius = _disk(list(placed.values()), topology.radius, failed)
        parents = _span(graph, root)
    else:
        parents = _fill(len(nodes), {"fanout": FAN_OUT, "star": len(nodes), "chain": 1}[topology.kind], root, failed)
    order = _preorder(parents)
    position = {node: at for at, node in enumerate(order)}
    return Plan(
        names=[nodes[node] for node in order],
        parents=[None if (parent := parents[node]) is None else position[parent] for node in order],
        unreachable=[name for node, name in enumerate(nodes) if node not in parents],
        places=placed,
        radius=radius,
    )


def places(topology: Topology, names: Iterable[str], seed: int) -> dict[str, Place]:
    """Where the nodes stand: as the layout says, scattered by the seed for a disk graph without one, or nowhere."""
    if topology.layout is not None:
        return {name: topology.layout[name] for name in names}
    return {name: _made_place(name, seed) for name in names} if topology.is_disk else {}


def hearing(topology: Topology, tree: Plan) -> Graph | None:
    """Which of `tree.names` hear one another, or None where the topology does not say."""
    if topology.links is not None:
        return linked(len(tree.names), _indexed(topology.links, {name: at for at, name in enumerate(tree.names)}))
    return None if tree.radius is None else within([tree.places[name] for name in tree.names], tree.radius)


def _check_names(topology: Topology, names: set[str]) -> None:
    if topology.root is not None and topology.root not in names:
        raise InputError(f'--root "{topology.root}" is not a node. The nodes are {_some(names)}.')
    if topology.layout is not None and (unplaced := names - topology.layout.keys()):
        spare = topology.layout.keys() - names
        way_out = f"It also names {_some(spare)}: should those match?" if spare else "Add a row for each node."
        raise InputError(f"The layout has no place for {_some(unplaced)}. {way_out}")
    if topology.links is not None and len(names) > 1:
        ends = {name for link in topology.links for name in link}
        if not ends & names:
            raise InputError(f"The links join {_some(ends) or 'nothing'}, but the nodes are {_some(names)}.")


def _some(names: Collection[str]) -> str:
    shown = ", ".join(f'"{name}"' for name in sorted(names, key=_by_length)[:4])
    return shown if len(names) <= 4 else f"{shown} and {len(names) - 4:,} more"


def _by_length(name: str) -> tuple[int, str]:
    """Puts "pi-2" before "pi-10"."""
    return len(name), name


def _indexed(links: Iterable[Edge], index: Mapping[str, int]) -> list[tuple[int, int]]:
    return [(index[first], index[second]) for first, second in links if first in index and second in index]


def _made_place(name: str, seed: int) -> Place:
    drawn = random_bytes(seed, f"place/{name}", 8)
    return tuple(FIELD_SIDE * int.from_bytes(half, "little") / 2**32 for half in (drawn[:4], drawn[4:]))


def _disk(points: Sequence[Place], radius: float | None, failed: set[tuple[int, int]]) -> tuple[Graph, float]:
    """The disk graph. Without a radius, the unit disk is doubled until it connects the nodes or covers them all."""
    from scipy.spatial import KDTree

    if radius is not None:
        return _without(within(points, radius), failed), radius
    # No radius below the loneliest node's distance to its neighbour is worth a try.
    loneliest = KDTree(points).query(points, k=2)[0].max() if len(points) > 1 else 0
    radius = 2.0 ** math.ceil(math.log2(max(loneliest * (1 - 1e-9), 1)))
    while True:
        in_range = within(points, radius)
        graph = _without(in_range, failed)
        if len(breadth_first(graph, 0)) == len(points) or min(map(int.bit_count, in_range)) == len(points):
            return graph, radius
        radius *= 2


def _without(graph: Graph, failed: set[tuple[int, int]]) -> Graph:
    return [row & ~cut for row, cut in zip(graph, linked(len(graph), failed), strict=True)]


def _span(graph: Graph, root: int | None) -> Parents:
    return breadth_first(graph, centre(graph) if root is None else root)


def _fill(n_nodes: int, fan_out: int, root: int | None, failed: set[tuple[int, int]]) -> Parents:
    """Fill a tree level by level, where any node may talk to any other.

    A failed link is most often a parent that cannot be reached, so such nodes come last, as leaves. A node that
    cannot take the place that is due hangs wherever it can, even if that bends the shape.
    """
    as_parent, as_child = Counter(parent for _, parent in failed), Counter(child for child, _ in failed)
    top, *rest = sorted(range(n_nodes), key=lambda node: (node != root, as_parent[node], as_child[node]))
    parents: Parents = {top: None}
    hosts = [top]
    waiting = []
    for node in rest:
        due = hosts[min((len(parents) - 1) // fan_out, len(hosts) - 1)]
        if (node, due) in failed or (due, node) in failed:
            waiting.append(node)
            continue
        parents[node] = due
        if not as_parent[node]:
            hosts.append(node)
    while waiting:
        for node in waiting:
            if usable := [parent for parent in parents if (node, parent) not in failed]:
                parents[node] = min(usable, key=lambda parent: ((parent, node) in failed, as_parent[parent]))
        if not any(node in parents for node in waiting):
            break
        waiting = [node for node in waiting if node not in parents]
    return parents


def _preorder(parents: Parents) -> list[int]:
    children: dict[int | None, list[int]] = {}
    for node, parent in parents.items():
        children.setdefault(parent, []).append(node)
    order, stack = [], children[None]
    while stack:
        order.append(stack.pop())
        stack += reversed(children.get(order[-1], ()))
    return order
