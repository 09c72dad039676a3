import asyncio

import pytest

from tests.fleets import assert_result_without, made_ensemble
from treevote.choices import TREE_SHAPES
from treevote.coordinator.topology.plan import Topology
from treevote.errors import InputError
from treevote.numerics import arrays
from treevote.protocol.job import Options
from treevote.protocol.methods import METHODS
from treevote.simulation.clock import StuckError, run_in_virtual_time
from treevote.simulation.fleet import run_simulated

ENSEMBLE = made_ensemble(11)


@pytest.mark.parametrize("method", [method for method in METHODS if method != "mcla-aggregated"])
def test_every_method_gives_its_in_process_result_on_every_tree(method):
    options = Options(k=4, method=method, seed=3, weights={"a": 2.5, "k": 0.5})
    for kind in TREE_SHAPES if method in ("vote", "geometric", "projected") else ["disk"]:
        assert_result_without(run_simulated(ENSEMBLE.holdings(), options, Topology(kind=kind)), ENSEMBLE, options)


def test_objects_that_travel_in_many_blocks_give_the_same_result(monkeypatch):
    ensemble, options = made_ensemble(5, 3_000), Options(k=4, method="geometric", deliver=True)
    with monkeypatch.context() as small_blocks:
        small_blocks.setattr(arrays, "BLOCK_CELLS", 1_000)
        outcome = run_simulated(ensemble.holdings(), options, Topology(kind="chain"))
    assert outcome.traffic.rounds["count"] > 5
    assert_result_without(outcome, ensemble, options)


def test_each_node_has_one_link_whose_bytes_are_counted_by_phase():
    traffic = run_simulated(
        ENSEMBLE.holdings(), Options(k=4, method="geometric", deliver=True), Topology(kind="chain")
    ).traffic
    assert [(link.parent, link.node) for link in traffic.links] == list(
        zip([None, *"abcdefghij"], "abcdefghijk", strict=True)
    )
    assert traffic.bytes_by_phase.keys() == traffic.rounds.keys()
    for link in traffic.links:
        assert link.up_bytes["count"] > link.down_bytes["count"]
        assert link.down_bytes["deliver"] > link.up_bytes["deliver"]


def test_a_node_with_no_path_is_left_out_as_unreachable():
    ensemble = made_ensemble(4)
    outcome = run_simulated(ensemble.holdings(), Options(k=4), Topology(links=[("a", "b"), ("b", "d")]))
    assert_result_without(outcome, ensemble, Options(k=4), ["c"])
    assert "unreachable" in outcome.excluded[0].reason


def test_a_root_that_is_no_node_is_refused():
    with pytest.raises(InputError, match='"z" is not a node'):
        run_simulated(ENSEMBLE.holdings(), Options(), Topology(root="z"))


def test_virtual_time_jumps_to_the_next_timer_and_notices_a_deadlock():
    async def a_year():
        await asyncio.sleep(365 * 86_400)
        return asyncio.get_running_loop().time()

    assert run_in_virtual_time(a_year()) == pytest.approx(365 * 86_400)
    with pytest.raises(StuckError):
        run_in_virtual_time(asyncio.Event().wait())
