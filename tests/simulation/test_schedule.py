import itertools
import math
import random

import pytest

from treevote.coordinator.topology.plan import Topology, hearing, plan
from treevote.simulation.schedule import broadcast_slots, convergecast_slots

_chance = random.Random(0)
# Made to resemble real test beds: an office's walls, stacks of nodes, a corridor, two rooms and a 3-D grid.
LAYOUTS = {
    "walls": [(20 + 19 * math.cos(step / 8.6), 15 + 14 * math.sin(step / 8.6)) for step in range(54)],
    "stacks": [(x * 1.2, y * 0.9, z * 0.6) for x in range(4) for y in range(11) for z in range(5)],
    "corridor": [(_chance.uniform(0, 60), _chance.uniform(0, 3), _chance.choice([0.0, 2.6])) for _ in range(250)],
    "rooms": [(14 * room + _chance.uniform(0, 11), _chance.uniform(0, 8), 2.9) for room in (0, 1) for _ in range(111)],
    "grid": [(2.0 * x, 2.0 * y, 1.0 * z) for x in range(8) for y in range(10) for z in range(3)],
}


def check_schedule(topology, names, hear):
    """Check both directions against `hear(a, b)`, pair by pair. Returns the numbers of slots and of links."""
    tree = plan(topology, names, 0)
    up = convergecast_slots(tree.parents, hearing(topology, tree))
    down = broadcast_slots(up)
    links = [(node, parent) for node, parent in enumerate(tree.parents) if parent is not None]
    for slots in (up, down):
        assert slots.count(slots[0]) == 1
        for first, second in itertools.combinations(links, 2):
            if slots[first[0]] == slots[second[0]]:
                assert not any(a == b or hear(tree.names[a], tree.names[b]) for a in first for b in second)
    assert all(up[node] < up[parent] and down[parent] < down[node] for node, parent in links)
    return max(up) + 1, len(tree.names)


@pytest.mark.parametrize("shape", LAYOUTS)
@pytest.mark.parametrize("radius", [2.5, 4, 8, 100])
def test_no_two_links_in_range_of_each_other_share_a_slot(shape, radius):
    layout = {f"n{number}": place for number, place in enumerate(LAYOUTS[shape])}

    check_schedule(
        Topology(layout=layout, radius=radius), layout, lambda a, b: math.dist(layout[a], layout[b]) <= radius
    )


def test_links_outside_the_tree_interfere_too():
    names = [f"n{number}" for number in range(100)]
    links = random.Random(1).sample(list(itertools.combinations(names, 2)), 250)

    n_slots, n_links = check_schedule(Topology(links=links), names, lambda a, b: (a, b) in links or (b, a) in links)

    assert n_slots < n_links / 2


def test_the_two_halves_of_a_row_send_at_once():
    layout = {f"n{step}": (float(step), 0.0) for step in range(21)}

    n_slots, _ = check_schedule(Topology(layout=layout), layout, lambda a, b: math.dist(layout[a], layout[b]) <= 1)

    assert n_slots == 10 + 1 + 1  # ten hops; the centre's children take turns; the coordinator's link


@pytest.mark.parametrize("kind", ["fanout", "star", "chain"])
def test_links_take_turns_where_nothing_says_who_hears_whom(kind):
    assert check_schedule(Topology(kind=kind), [f"n{number}" for number in range(40)], lambda a, b: True) == (40, 40)
