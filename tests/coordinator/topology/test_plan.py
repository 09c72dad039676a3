import itertools
import math
import random
from collections import Counter

import networkx as nx
import pytest

from treevote.choices import TREE_SHAPES
from treevote.coordinator.topology.plan import Obstacles, Topology, plan
from treevote.errors import InputError


def named(n_nodes):
    return [f"n{number}" for number in range(n_nodes)]


def links_of(tree):
    """(child, parent) pairs."""
    return [(name, tree.names[at]) for name, at in zip(tree.names, tree.parents, strict=True) if at is not None]


def depths(tree):
    found = []
    for parent in tree.parents:
        found.append(0 if parent is None else found[parent] + 1)
    return dict(zip(tree.names, found, strict=True))


def disk_graph(places, radius):
    graph = nx.empty_graph(places)
    graph.add_edges_from(
        (a, b) for a, b in itertools.combinations(places, 2) if math.dist(places[a], places[b]) <= radius
    )
    return graph


@pytest.mark.parametrize("kind", TREE_SHAPES)
@pytest.mark.parametrize("n_nodes", [1, 2, 75])
def test_every_kind_spans_the_nodes_in_preorder_whatever_their_order(kind, n_nodes):
    names = named(n_nodes)
    tree = plan(Topology(kind=kind), names, 3)
    walk = nx.empty_graph(names, nx.DiGraph)
    walk.add_edges_from((parent, child) for child, parent in links_of(tree))

    assert sorted(tree.names) == sorted(names)
    assert list(nx.dfs_preorder_nodes(walk, tree.names[0])) == tree.names
    assert plan(Topology(kind=kind), names[::-1], 3) == tree


@pytest.mark.parametrize(("kind", "most_children", "depth"), [("fanout", 8, 2), ("star", 72, 1), ("chain", 1, 72)])
def test_a_shape_has_its_width_and_depth_below_the_chosen_root(kind, most_children, depth):
    tree = plan(Topology(kind=kind, root="n40"), named(1 + 8 + 64), 0)

    assert tree.names[0] == "n40"
    assert max(Counter(tree.parents).values()) == most_children
    assert tree.depth == depth


@pytest.mark.parametrize("seed", range(12))
def test_a_disk_tree_is_breadth_first_from_a_centre_at_the_first_doubling_that_connects(seed):
    tree = plan(Topology(kind="disk"), named(90), seed)
    graph = disk_graph(tree.places, tree.radius)

    assert all(0 <= value < 50 for place in tree.places.values() for value in place)
    assert math.log2(tree.radius).is_integer()
    assert not nx.is_connected(disk_graph(tree.places, tree.radius / 2))
    assert tree.names[0] in nx.center(graph)
    assert depths(tree) == nx.shortest_path_length(graph, tree.names[0])
    assert all(graph.has_edge(*link) for link in links_of(tree))


@pytest.mark.parametrize("seed", range(12))
def test_links_give_the_largest_part_from_its_centre_and_leave_the_rest_unreachable(seed):
    graph = nx.relabel_nodes(nx.gnm_random_graph(60, 70, seed), "n{}".format)
    largest = graph.subgraph(max(nx.connected_components(graph), key=len))
    tree = plan(Topology(links=list(graph.edges)), list(graph), 0)

    assert tree.names[0] in nx.center(largest)
    assert depths(tree) == nx.shortest_path_length(graph, tree.names[0])
    assert set(tree.unreachable) == set(graph) - set(largest)


def test_a_made_up_place_depends_on_the_seed_and_the_name_alone():
    def place(names, seed):
        return plan(Topology(kind="disk"), names, seed).places["n3"]

    assert place(named(5), 1) == place(named(50)[3:], 1) != place(named(5), 2)


def test_a_layout_needs_no_kind_uses_height_and_may_name_absent_nodes():
    layout = {"low": (0, 0, 0), "middle": (0, 0, 3), "high": (0, 0, 6), "roof": (0, 0, 40), "spare": (0, 0, 20)}
    tree = plan(Topology(layout=layout, radius=3), ["low", "middle", "high", "roof"], 0)

    assert sorted(links_of(tree)) == [("high", "middle"), ("low", "middle")]
    assert tree.unreachable == ["roof"]


def test_a_grid_whose_spacing_is_the_radius_is_connected():
    layout = {f"n{step}": (step / 10, 0.0) for step in range(30)}

    assert plan(Topology(layout=layout, radius=0.1), layout, 0).unreachable == []


def test_a_root_decides_which_part_is_reached():
    tree = plan(Topology(links=[("a", "b"), ("b", "c"), ("y", "z")], root="z"), "abcyz", 0)

    assert (tree.names, tree.unreachable) == (["z", "y"], ["a", "b", "c"])


def test_a_lost_root_gives_way_to_the_centre():
    tree = plan(Topology(links=list(itertools.pairwise("abcd")), root="a"), "bcd", 0, lost=["a"])

    assert tree.names == ["c", "b", "d"]


@pytest.mark.parametrize("kind", TREE_SHAPES)
@pytest.mark.parametrize("root", [None, "n2"])
def test_every_kind_plans_around_links_as_they_break(kind, root):
    chance, broken = random.Random(0), []
    for _ in range(25):
        tree = plan(Topology(kind=kind, root=root), named(30), 0, Obstacles(broken=broken))
        assert len(tree.names) == 30
        assert not set(links_of(tree)) & set(broken)
        broken += chance.sample(links_of(tree), 1)


@pytest.mark.parametrize("kind", TREE_SHAPES)
@pytest.mark.parametrize("root", [None, "n2"])
@pytest.mark.parametrize("n_closed", [1, 12, 29, 30])
def test_closed_nodes_are_leaves_and_none_is_left_out(kind, root, n_closed):
    closed = named(n_closed)
    tree = plan(Topology(kind=kind, root=root), named(30), 0, Obstacles(closed=closed))

    assert sorted(tree.names) == sorted(named(30))
    assert not {parent for _, parent in links_of(tree)} & set(closed)
    if kind != "disk" and root is None:
        assert tree.parents.count(None) == (30 if n_closed == 30 else 1)


def test_closed_nodes_are_shared_out_once_every_place_is_taken():
    tree = plan(Topology(), named(50), 0, Obstacles(closed=named(50)[2:]))

    assert Counter(parent for _, parent in links_of(tree)) == {"n0": 25, "n1": 24}


def test_what_lies_beyond_a_closed_node_keeps_to_its_links_in_a_tree_of_its_own():
    tree = plan(Topology(links=list(itertools.pairwise("abcde")), root="a"), "abcde", 0, Obstacles(closed=["b"]))

    assert links_of(tree) == [("b", "a"), ("d", "c"), ("e", "d")]


@pytest.mark.parametrize("kind", TREE_SHAPES)
def test_a_node_behind_a_gateway_hangs_from_it_and_is_no_parent_of_others(kind):
    gateways = {"n0": "n7", "n1": "n0", "n2": "n0", "n3": "gone", "n4": None}
    parents = dict(links_of(plan(Topology(kind=kind), named(9), 0, Obstacles(gateways=gateways))))

    assert {name: parents.get(name) for name in gateways} == gateways | {"n3": None}
    assert {child for child, parent in parents.items() if parent in gateways} == {"n1", "n2"}


def test_gateways_that_seem_to_come_through_each_other_still_take_part():
    assert plan(Topology(), "abc", 0, Obstacles(gateways={"a": "b", "b": "a"})).parents == [None] * 3


@pytest.mark.parametrize("kind", TREE_SHAPES)
def test_a_node_whose_every_link_is_broken_hangs_from_the_coordinator(kind):
    broken = [link for name in named(6) for link in (("n0", name), (name, "n0")) if name != "n0"]
    tree = plan(Topology(kind=kind), named(6), 0, Obstacles(broken=broken))

    assert sorted(tree.names) == named(6)
    assert not any("n0" in link for link in links_of(tree))


def test_a_node_that_has_failed_to_reach_two_neighbours_is_not_offered_a_third():
    everyone = Topology(links=list(itertools.combinations("abcd", 2)), root="a")

    assert ("d", "b") in links_of(plan(everyone, "abcd", 0, Obstacles(broken=[("d", "a")])))
    assert "d" not in dict(links_of(plan(everyone, "abcd", 0, Obstacles(broken=[("d", "a"), ("d", "b")]))))


def test_ten_thousand_nodes_in_a_row_need_no_recursion():
    names = named(10_001)

    assert plan(Topology(kind="chain"), names, 0).depth == 10_000
    assert plan(Topology(links=list(itertools.pairwise(names))), names, 0).names[0] == "n5000"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"root": "c"}, '--root "c" is not a node'),
        ({"layout": {"a": (0, 0)}}, 'no place for "b". Add a row'),
        ({"layout": {"a": (0, 0), "B": (1, 1)}}, 'no place for "b". It also names "B"'),
        ({"layout": {"a": (0, 0), "b": (1, math.nan)}}, "coordinates"),
        ({"links": [("1", "2")]}, 'links join "1", "2", but the nodes are "a", "b"'),
        ({"links": [("a", "b")], "radius": 2}, "Give one"),
        ({"kind": "star", "radius": 2}, "Give one"),
        ({"kind": "ring"}, "no topology"),
        ({"radius": 0}, "above 0"),
        ({"radius": math.nan}, "above 0"),
    ],
)
def test_a_bad_topology_is_refused_with_its_cause(options, cause):
    with pytest.raises(InputError, match=cause):
        plan(Topology(**options), "ab", 0)
