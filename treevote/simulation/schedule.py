"""A collision-free slot for every link of a tree, as section 2.1 of Ding, Su and Xu assumes.

Both ends of a link transmit in its slot, since packets are acknowledged. So links share a slot only if no end of
one hears an end of the other. That rule has no direction, and a broadcast is the convergecast run backwards.
"""

from collections.abc import Sequence

import numpy as np

from treevote.coordinator.topology.graph import Graph
from treevote.protocol import tree_shape


def convergecast_slots(parents: Sequence[int | None], hearing: Graph | None) -> list[int]:
    """The slot, from 0, in which each node sends to its parent: always after its children have sent.

    Nodes are in preorder. Without `hearing`, every node hears every other. A top node sends alone.
    """
    heights = tree_shape.heights(parents)
    everyone = (1 << len(parents)) - 1
    heard = [everyone if hearing is None else _as_bits(hearing, node) for node in range(len(parents))]
    slots = [0] * len(parents)
    free_from = [0] * len(parents)
    disturbed: list[int] = []  # in each slot, the nodes that are busy or hear a busy node
    for node in sorted(range(len(parents)), key=heights.__getitem__):
        if (parent := parents[node]) is None:
            slots[node] = len(disturbed)
            disturbed.append(everyone)
            continue
        ends = 1 << node | 1 << parent
        slot = max(free_from[node], free_from[parent])
        while slot < len(disturbed) and disturbed[slot] & ends:
            slot += 1
        if slot == len(disturbed):
            disturbed.append(0)
        disturbed[slot] |= ends | heard[node] | heard[parent]
        slots[node] = slot
        free_from[parent] = slot + 1
    return slots


def broadcast_slots(convergecast: Sequence[int]) -> list[int]:
    """The slot in which each node hears from its parent: always before it passes the query on."""
    last = max(convergecast)
    return [last - slot for slot in convergecast]


def _as_bits(graph: Graph, node: int) -> int:
    row = np.zeros(graph.n_nodes, bool)
    row[graph.neighbours(node)] = True
    return int.from_bytes(np.packbits(row, bitorder="little").tobytes(), "little")
