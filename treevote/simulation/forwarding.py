"""The baseline for bytes: every node's labels, packed by the real codec, forwarded hop by hop to the coordinator."""

from collections.abc import Mapping

from treevote.coordinator.topology.plan import Plan
from treevote.ensemble.holdings import Holding
from treevote.protocol.outcome import LinkTraffic, Traffic
from treevote.protocol.tree_shape import subtree_sums
from treevote.wire.packing import pack

_PHASE = "forward"


def forwarding_traffic(holdings: Mapping[str, Holding], tree: Plan) -> Traffic:
    """The labels alone. Leaving out ids, requests, headers and acknowledgements favours forwarding."""
    carried = subtree_sums(tree.parents, [len(pack(holdings[name].clustering.labels)) for name in tree.names])
    links = [
        LinkTraffic(name, None if parent is None else tree.names[parent], {}, {_PHASE: size_bytes})
        for name, parent, size_bytes in zip(tree.names, tree.parents, carried, strict=True)
    ]
    return Traffic(links, control_bytes=0, rounds={_PHASE: 1})
