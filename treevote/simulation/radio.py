"""What a run's traffic costs in time and battery on a slotted radio. docs/planning.md states the model."""

import math
from collections.abc import Sequence
from typing import Self

import msgspec
import numpy as np

from treevote.coordinator.topology.plan import Plan, Topology, hearing
from treevote.ensemble.clustering import Array
from treevote.errors import InputError
from treevote.protocol import tree_shape
from treevote.protocol.outcome import Traffic
from treevote.simulation.schedule import broadcast_slots, convergecast_slots
from treevote.simulation.upkeep import Exchange

_MAY_BE_ZERO = ("header_bytes", "gap_ms", "sleep_ma")


class Radio(msgspec.Struct, frozen=True, kw_only=True):
    rate_kbps: float
    payload_bytes: float  # the most that one packet carries
    header_bytes: float  # on the air with each packet
    gap_ms: float  # after each packet, for its acknowledgement and the turnaround; both ends listen
    send_ma: float
    listen_ma: float
    sleep_ma: float  # outside a node's own slots
    volts: float
    battery_mah: float

    def adjusted(self, settings: Sequence[str]) -> Self:
        """This radio with each "name=value" applied."""
        figures = {}
        for setting in settings:
            name, _, text = (part.strip() for part in setting.partition("="))
            name = name.lower().replace("-", "_")
            if name not in self.__struct_fields__:
                raise InputError(f"A radio has no figure {name!r}. It has {', '.join(self.__struct_fields__)}.")
            try:
                value = float(text)
            except ValueError:
                raise InputError(f"Give {name} a plain number, as in {name}={getattr(self, name):g}.") from None
            lowest = 0 if name in _MAY_BE_ZERO else 1e-6
            if not lowest <= value <= 1e12:
                raise InputError(f"The radio's {name} must be from {lowest:g} to 1e+12, not {text}.")
            figures[name] = value
        return msgspec.structs.replace(self, **figures)


# The rates and the currents are those of the CC2420 and the ESP8266 (802.11b), but for the CC2420's sleep current.
# That, and all the rest, are assumptions.
RADIOS = {
    "802.15.4": Radio(
        rate_kbps=250,
        payload_bytes=100,
        header_bytes=33,
        gap_ms=1.2,
        send_ma=17.4,
        listen_ma=18.8,
        sleep_ma=0.02,
        volts=3.0,
        battery_mah=2500,
    ),
    "wifi": Radio(
        rate_kbps=11_000,
        payload_bytes=1460,
        header_bytes=80,
        gap_ms=0.8,
        send_ma=170,
        listen_ma=50,
        sleep_ma=0.9,
        volts=3.3,
        battery_mah=2500,
    ),
}


class RadioCost(msgspec.Struct, frozen=True):
    slots: int  # of one broadcast, and of one convergecast
    seconds: float
    energy_j: dict[str, float]  # by node
    first_flat: str  # the node that spends most
    runs_until_flat: int


class BatteryLife(msgspec.Struct, frozen=True):
    run_every_s: float
    idle_bytes_per_hour: int  # on one node's control link
    live_bytes_per_hour: int
    first_flat: str
    days: float


class RadioNetwork:
    """A tree with its slot schedule, ready to price any traffic on its links."""

    def __init__(self, radio: Radio, topology: Topology, tree: Plan) -> None:
        self._radio = radio
        self._names = tree.names
        # The coordinator is on the mains. It takes the place after the last node.
        self._parents = np.array([len(tree.names) if parent is None else parent for parent in tree.parents])
        heard = hearing(topology, tree)
        # Where not all nodes hear each other, a control link goes hop by hop along the tree.
        alone = [1] * len(tree.names)
        self._n_carried = np.array(alone if heard is None else tree_shape.subtree_sums(tree.parents, alone))
        self._up_slots = convergecast_slots(tree.parents, heard)
        self._down_slots = broadcast_slots(self._up_slots)

    def cost(self, traffic: Traffic) -> RadioCost:
        radio, nodes = self._radio, np.arange(len(self._names))
        by_node = {link.node: link for link in traffic.links}
        links = [by_node[name] for name in self._names]
        seconds = 0.0
        sending_s, awake_s = np.zeros((2, len(nodes) + 1))
        for phase in traffic.bytes_by_phase:
            for sizes, slots, senders in (
                ([link.down_bytes.get(phase, 0) for link in links], self._down_slots, self._parents),
                ([link.up_bytes.get(phase, 0) for link in links], self._up_slots, nodes),
            ):
                on_air_s, busy_s = self._durations(np.array(sizes), traffic.rounds.get(phase) or 1)
                slot_s = np.zeros(max(slots) + 1)
                np.maximum.at(slot_s, slots, busy_s)
                seconds += float(slot_s.sum())
                np.add.at(sending_s, senders, on_air_s)
                np.add.at(awake_s, self._parents, busy_s)
                awake_s[nodes] += busy_s
        charge_mas = radio.send_ma * sending_s + radio.listen_ma * (awake_s - sending_s)
        charge_mas = (charge_mas + radio.sleep_ma * (seconds - awake_s))[nodes]
        return RadioCost(
            slots=max(self._up_slots) + 1,
            seconds=seconds,
            energy_j=dict(zip(self._names, (charge_mas * radio.volts / 1000).tolist(), strict=True)),
            first_flat=self._names[charge_mas.argmax()],
            runs_until_flat=math.floor(radio.battery_mah * 3600 / charge_mas.max()),
        )

    def life(self, run: RadioCost, run_every_s: float, idle: Exchange, live: Exchange | None = None) -> BatteryLife:
        """With such a run every so often, the control links' traffic in between, and sleep for the rest of the time."""
        radio, n_runs = self._radio, 3600 / max(run_every_s, run.seconds)
        hourly_mas = np.array([run.energy_j[name] for name in self._names]) * 1000 / radio.volts * n_runs
        hourly_mas += radio.sleep_ma * (3600 - n_runs * run.seconds)
        for exchange in filter(None, (idle, live)):
            (up_s, up_busy_s), (down_s, down_busy_s) = (
                np.sum(self._durations(np.array(sizes), 1), axis=1)
                for sizes in (exchange.up_bytes, exchange.down_bytes)
            )
            # What a node passes on crosses two of its links.
            sending_s = self._n_carried * up_s + (self._n_carried - 1) * down_s
            awake_s = (2 * self._n_carried - 1) * (up_busy_s + down_busy_s)
            charge_mas = radio.send_ma * sending_s + radio.listen_ma * (awake_s - sending_s) - radio.sleep_ma * awake_s
            hourly_mas += exchange.per_hour * charge_mas
        return BatteryLife(
            run_every_s=run_every_s,
            idle_bytes_per_hour=round(idle.bytes_per_hour),
            live_bytes_per_hour=round(live.bytes_per_hour) if live else 0,
            first_flat=self._names[hourly_mas.argmax()],
            days=float(radio.battery_mah * 3600 / hourly_mas.max() / 24),
        )

    def _durations(self, sizes_bytes: Array, n_rounds: int) -> tuple[Array, Array]:
        """Each link's time on the air, and that with the gaps, when its bytes are spread evenly over the rounds."""
        radio = self._radio
        n_packets = n_rounds * np.ceil(sizes_bytes / (n_rounds * radio.payload_bytes))
        on_air_s = 8 * (sizes_bytes + n_packets * radio.header_bytes) / (1000 * radio.rate_kbps)
        return on_air_s, on_air_s + n_packets * radio.gap_ms / 1000
