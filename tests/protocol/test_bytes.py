import math

import numpy as np
import pytest

from benchmarks import cases
from tests.protocol.test_invariant import ensemble_of
from treevote.coordinator.topology.plan import Topology, plan
from treevote.protocol.job import Options
from treevote.protocol.methods.projected import default_dimensions
from treevote.simulation.fleet import run_simulated
from treevote.simulation.forwarding import forwarding_traffic

N, M, K, CANDIDATES = 20_000, 24, 10, 4
LABEL_BITS = math.ceil(math.log2(K))
SUM_BITS = math.ceil(math.log2(M + 1))


def traffic(case, kind, **options):
    holdings = ensemble_of(case(np.random.default_rng(0))[0]).holdings()
    return holdings, run_simulated(holdings, Options(**options), Topology(kind=kind)).traffic


@pytest.mark.parametrize("kind", ["star", "chain"])
def test_geometric_keeps_within_the_papers_bound_on_every_link(kind):
    _, sent = traffic(cases.plain(0.7, M, K, N), kind, k=K, method="geometric")
    bound = (2 * CANDIDATES + 1) * N * LABEL_BITS + 2 * sent.rounds["count"] * N * K * SUM_BITS
    assert 8 * max(link.size_bytes for link in sent.links) <= 1.05 * bound


@pytest.mark.parametrize("kind", ["star", "chain"])
def test_projected_keeps_within_its_bound_on_every_link(kind):
    _, sent = traffic(cases.plain(0.7, M, K, N), kind, k=K, method="projected")
    cells = K * default_dimensions(K, M)
    selection = 2 * CANDIDATES * cells * math.ceil(math.log2(2 * N + 1))
    rounds = 2 * sent.rounds["match"] * cells * math.ceil(math.log2(2 * M * N + 1))
    assert 8 * max(link.size_bytes for link in sent.links) <= 1.05 * (selection + rounds + N * K * SUM_BITS)


@pytest.mark.parametrize("kind", ["chain", "fanout"])
@pytest.mark.parametrize(("noise", "k"), [(0.1, 10), (0.6, 2), (0.75, 10), (0.3, 60)])
def test_no_count_costs_a_link_more_than_forwarding_labels_and_ballots(kind, noise, k):
    holdings, sent = traffic(cases.plain(noise, 14, k, 30_000, 0), kind, k=k)
    tree = plan(Topology(kind=kind), list(holdings), 0)
    forwarded = {link.node: link.size_bytes for link in forwarding_traffic(holdings, tree).links}
    ballots_bytes = 14 * (60 + k + k * k // 2)
    for link in sent.links:
        assert link.up_bytes["count"] <= sent.rounds["count"] * (forwarded[link.node] + ballots_bytes)
