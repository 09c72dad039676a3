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


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["chain", "fanout"])
@pytest.mark.parametrize(("noise", "k"), [(0.1, 10), (0.6, 2), (0.75, 10), (0.3, 60)])
def test_no_count_costs_a_link_more_than_forwarding_labels_and_ballots(kind, noise, k):
    holdings, sent = traffic(cases.plain(noise, 14, k, 30_000, 0), kind, k=k)
    tree = plan(Topology(kind=kind), list(holdings), 0)
    forwarded = {link.node: link.size_bytes for link in forwarding_traffic(holdings, tree).links}
    ballots_bytes = 14 * (60 + k + k * k // 2)
    for link in sent.links:
        assert link.up_bytes["count"] <= sent.rounds["count"] * (forwarded[link.node] + ballots_bytes)


@pytest.mark.slow
@pytest.mark.parametrize(("noise", "most_bits"), [(0.25, 2.0), (0.5, 3.5)])
def test_a_hundred_nodes_send_fewer_bits_than_their_own_labels(noise, most_bits):
    _, sent = traffic(cases.plain(noise), "fanout", k=K)
    assert 8 * sent.total_bytes / (cases.N_OBJECTS * 100) <= most_bits


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["star", "chain", "disk"])
@pytest.mark.parametrize(
    ("n_nodes", "n_objects", "noise", "options"),
    [
        (12, 20_000, 0.3, {}),
        (50, 3_000, 0.25, {}),
        (150, 500, 0.25, {}),
        (60, 2_000, 0.25, {"explain": True}),
        (20, 5_000, 0.25, {"certify": True}),
        (12, 2_000, 0.25, {"method": "mcla"}),
    ],
)
def test_a_run_costs_no_more_than_forwarding_and_its_roll_call(kind, n_nodes, n_objects, noise, options):
    holdings, sent = traffic(cases.plain(noise, n_nodes, K, n_objects), kind, k=K, **options)
    forwarded = forwarding_traffic(holdings, plan(Topology(kind=kind), list(holdings), 0))
    assert sent.total_bytes <= forwarded.total_bytes + sent.bytes_by_phase["roll call"]


@pytest.mark.parametrize("n_objects", [500, 5_000, 20_000])
def test_labels_that_do_not_compress_cost_forwarding_and_the_headers_of_each_round(n_objects):
    holdings, sent = traffic(cases.plain(0.8, 8, K, n_objects), "star", k=K)
    forwarded = forwarding_traffic(holdings, plan(Topology(kind="star"), list(holdings), 0))
    assert sent.total_bytes <= forwarded.total_bytes + 8 * 250 * sum(sent.rounds.values())
