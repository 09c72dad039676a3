import numpy as np
import pytest

from treevote.coordinator.topology.plan import Topology, plan
from treevote.ensemble.clustering import canonical
from treevote.ensemble.holdings import Holding
from treevote.simulation.forwarding import forwarding_traffic


@pytest.mark.parametrize(("kind", "n_hops"), [("chain", 1 + 2 + 3 + 4 + 5), ("star", 1 + 4 * 2)])
def test_forwarding_pays_for_each_nodes_labels_on_every_hop(kind, n_hops):
    chance = np.random.default_rng(0)
    holdings = {name: Holding(canonical(chance.integers(16, size=20_000), None)) for name in "abcde"}

    traffic = forwarding_traffic(holdings, plan(Topology(kind=kind), holdings, 0))

    assert traffic.total_bytes == pytest.approx(n_hops * 20_000 * 4 / 8, rel=0.01)
    assert traffic.links[0].size_bytes == pytest.approx(5 * 20_000 * 4 / 8, rel=0.01)
