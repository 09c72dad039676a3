import pytest

from treevote.coordinator.topology.plan import Topology, plan
from treevote.errors import InputError
from treevote.protocol.outcome import LinkTraffic, Traffic
from treevote.simulation.radio import RADIOS, Radio, RadioCost, RadioNetwork
from treevote.simulation.upkeep import Exchange

# A byte takes a millisecond.
RADIO = Radio(
    rate_kbps=8,
    payload_bytes=100,
    header_bytes=20,
    gap_ms=10,
    send_ma=30,
    listen_ma=10,
    sleep_ma=1,
    volts=2,
    battery_mah=1,
)


def test_a_chain_of_two_costs_what_arithmetic_says():
    topology = Topology(kind="chain")
    links = [LinkTraffic("a", None, {"ask": 40}, {"ask": 300}), LinkTraffic("b", "a", {"ask": 40}, {"ask": 100})]

    cost = RadioNetwork(RADIO, topology, plan(topology, "ab", 0)).cost(Traffic(links, 0, {"ask": 2}))

    # Over two rounds, 40 bytes are 2 packets and 80 ms; 100 are 2 and 140 ms; 300 are 4 and 380 ms.
    total_ms = 2 * (80 + 20) + (140 + 20) + (380 + 40)
    a_uc = 30 * (80 + 380) + 10 * (total_ms - 80 - 380)
    b_uc = 30 * 140 + 10 * (80 + 20 + 20) + 1 * (total_ms - 100 - 160)
    assert cost.seconds == pytest.approx(total_ms / 1000)
    assert cost.energy_j == pytest.approx({"a": 2 * a_uc / 1e6, "b": 2 * b_uc / 1e6})
    assert (cost.first_flat, cost.runs_until_flat) == ("a", 3_600_000 // a_uc)


def test_a_shared_slot_lasts_as_long_as_its_longest_transmission():
    topology = Topology(links=[("a", "b"), ("b", "c"), ("c", "d"), ("d", "e")])
    links = [LinkTraffic(name, None, {}, {"ask": size}) for name, size in zip("abcde", (50, 0, 0, 0, 90), strict=True)]

    cost = RadioNetwork(RADIO, topology, plan(topology, "abcde", 0)).cost(Traffic(links, 0, {"ask": 1}))

    assert cost.seconds == pytest.approx((90 + 20 + 10) / 1000)


@pytest.mark.parametrize("is_multi_hop", [False, True])
def test_a_battery_pays_for_runs_for_the_control_links_and_for_sleep(is_multi_hop):
    topology = Topology(links=[("a", "b")], root="a") if is_multi_hop else Topology(kind="chain")
    run = RadioCost(2, seconds=10, energy_j={"a": 0.2, "b": 0.1}, first_flat="a", runs_until_flat=36)
    idle, live = Exchange(30, (80,), (30,)), Exchange(10, (80,), (30,))

    life = RadioNetwork(RADIO, topology, plan(topology, "ab", 0)).life(run, 1_800, idle, live)

    # Up is 100 ms on the air and down 50, each with a gap of 10. For b, a also hears the one and sends the other.
    own_uc, passing_uc = 30 * 100 + 10 * 70 - 170, 30 * 150 + 10 * 190 - 340
    hourly_mas = 2 * 100 + (3_600 - 20) + 40 * (own_uc + is_multi_hop * passing_uc) / 1000
    assert life.days == pytest.approx(3_600 / hourly_mas / 24)
    assert (life.first_flat, life.idle_bytes_per_hour, life.live_bytes_per_hour) == ("a", 3_300, 1_100)


def test_a_figure_can_be_set_and_the_rest_stay():
    radio = RADIOS["wifi"].adjusted(["Battery-mAh = 500", "sleep_ma=0"])

    assert (radio.battery_mah, radio.sleep_ma, radio.send_ma) == (500, 0, RADIOS["wifi"].send_ma)


@pytest.mark.parametrize(
    ("setting", "cause"),
    [("power=3", "no figure 'power'"), ("volts", "plain number"), ("volts=0", "must be"), ("gap_ms=nan", "must be")],
)
def test_a_bad_figure_is_refused(setting, cause):
    with pytest.raises(InputError, match=cause):
        RADIO.adjusted([setting])
