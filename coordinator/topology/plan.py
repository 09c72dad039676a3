"""The tree that a run uses. It depends only on the set of names, the topology, the seed and what has failed."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence

import msgspec

from treevote.choices import TREE_SHAPES, TreeShape
from treevote.coordinator.topology.graph import Graph, Parents, Place
from treevote.ensemble.randomness import random_bytes
from treevote.errors import InputError
from treevote.phrases import natural_order
from treevote.protocol import tree_shape

FAN_OUT = 8
FIELD_SIDE = 50  # of the square on which Ding, Su and Xu scatter their nodes

Edge = tuple[str, str]

# A node that has failed to reach so many neighbours is no longer offered others: each try can cost a run a second.
_MAX_FAILED_PARENTS = 2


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

    @property
    def mentioned(self) -> set[str]:
        """The nodes that the layout or the links speak of."""
        return {*(self.layout or ()), *(name for link in self.links or () for name in link)}


class Plan(msgspec.Struct, frozen=True):
    names: list[str]  # in preorder
    parents: list[int | None]  # None for a top node, whose parent is the coordinator
    unreachable: list[str]
    places: dict[str, Place]  # empty where the topology has none
    radius: float | None  # of a disk graph

    @property
    def depth(self) -> int:
        """The most hops from the top node to any other."""
        return max(tree_shape.depths(self.parents), default=0)

    @property
    def edges(self) -> list[Edge]:
        """The (child, parent) links between nodes."""
        return [(name, self.names[at]) for name, at in zip(self.names, self.parents, strict=True) if at is not None]


class Obstacles(msgspec.Struct, frozen=True, kw_only=True):
    """What the real network rules out. Every node can still have the coordinator for its parent."""

    broken: Collection[Edge] = ()  # (child, parent)
    closed: Collection[str] = ()  # nodes that accept no connection from the coordinator's side
    gateways: Mapping[str, str | None] = {}  # of the nodes that come through one; None if it is no member


def plan(
    topology: Topology,
    names: Collection[str],
    seed: int,
    obstacles: Obstacles | None = None,
    lost: Collection[str] = (),
) -> Plan:
    """A tree over the `names` that are not `lost`. A node that no other can take hangs from the coordinator.

    A root that is lost gives way to the usual choice. Places and links of nodes outside `names` are passed over.
    """
    _check_names(topology, {*names, *lost})
    nodes = sorted(set(names) - set(lost), key=natural_order)
    if not nodes:
        return Plan([], [], [], {}, None)
    obstacles = obstacles or Obstacles()
    index = {name: position for position, name in enumerate(nodes)}
    root = None if topology.root is None else index.get(topology.root)
    failed = set(_indexed(obstacles.broken, index))
    behind = {index[name]: index.get(way or "") for name, way in obstacles.gateways.items() if name in index}
    closed = {index[name] for name in obstacles.closed if name in index} | behind.keys()
    placed = places(topology, nodes, seed)
    radius = None
    if topology.links is not None:
        parents = _span(Graph.linked(len(nodes), _indexed(topology.links, index)), root, closed, failed)
    elif topology.is_disk:
        graph, radius = _disk(list(placed.values()), topology.radius)
        parents = _span(graph, root, closed, failed)
    else:
        direct = [node for node in range(len(nodes)) if node not in behind]
        parents = _fill(direct, {"fanout": FAN_OUT, "star": len(nodes), "chain": 1}[topology.kind], root, closed)
        parents |= dict.fromkeys(sorted(behind))
    parents |= {node: way if way in parents else None for node, way in behind.items() if node in parents}
    parents = {node: None if (node, parent) in failed else parent for node, parent in parents.items()}
    # Gateways that have just moved can seem to come through each other.
    parents |= dict.fromkeys(parents.keys() - tree_shape.preorder(parents) if behind else ())
    order = tree_shape.preorder(parents)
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
        return Graph.linked(len(tree.names), _indexed(topology.links, {name: at for at, name in enumerate(tree.names)}))
    return None if tree.radius is None else Graph.within([tree.places[name] for name in tree.names], tree.radius)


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
    shown = ", ".join(f'"{name}"' for name in sorted(names, key=natural_order)[:4])
    return shown if len(names) <= 4 else f"{shown} and {len(names) - 4:,} more"


def _indexed(links: Iterable[Edge], index: Mapping[str, int]) -> list[tuple[int, int]]:
    return [(index[first], index[second]) for first, second in links if first in index and second in index]


def _made_place(name: str, seed: int) -> Place:
    drawn = random_bytes(seed, f"place/{name}", 8)
    return tuple(FIELD_SIDE * int.from_bytes(half, "little") / 2**32 for half in (drawn[:4], drawn[4:]))


def _disk(points: Sequence[Place], radius: float | None) -> tuple[Graph, float]:
    """The disk graph. Without a radius, the unit disk is doubled until it connects the nodes."""
    from scipy.spatial import KDTree

    if radius is not None:
        return Graph.within(points, radius), radius
    # No radius below the loneliest node's distance to its neighbour is worth a try.
    loneliest = KDTree(points).query(points, k=2)[0].max() if len(points) > 1 else 0
    radius = 2.0 ** math.ceil(math.log2(max(loneliest * (1 - 1e-9), 1)))
    while len((graph := Graph.within(points, radius)).breadth_first(0)) < len(points):
        radius *= 2
    return graph, radius


def _span(graph: Graph, root: int | None, closed: set[int], failed: set[tuple[int, int]]) -> Parents:
    """The graph says who takes part. Whom the obstacles cut off from the top node starts a tree of its own."""
    whole = graph.breadth_first(graph.centre() if root is None else root)
    if not (closed or failed):
        return whole
    n_failed = Counter(child for child, _ in failed)
    parents: Parents = {}

    def children(node: int) -> Iterable[int]:
        for other in () if node in closed else graph.neighbours(node):
            is_broken = (other, node) in failed or (node, other) in failed
            if not (other in parents or is_broken or n_failed[other] >= _MAX_FAILED_PARENTS):
                yield other

    for top in sorted(whole, key=lambda node: node != root and node in closed):
        if top not in parents:
            parents |= graph.breadth_first(top, children)
    return parents


def _fill(nodes: Sequence[int], fan_out: int, root: int | None, closed: set[int]) -> Parents:
    """Fill a tree level by level, where any node may talk to any other.

    Closed nodes come last, as leaves. Once every place is taken, they are shared out among the open nodes.
    """
    parents: Parents = dict.fromkeys([root] if root in closed and root in nodes else [])
    hosts = sorted((node for node in nodes if node not in closed), key=lambda node: node != root)
    rest = [*hosts[1:], *(node for node in nodes if node in closed and node != root)]
    if not hosts:
        return parents | dict.fromkeys(rest)
    return parents | {hosts[0]: None} | {node: hosts[at // fan_out % len(hosts)] for at, node in enumerate(rest)}
