"""One made-up week of a room gives the same states however its sensors report."""

import asyncio
import json
from datetime import UTC, datetime

import aiomqtt
import numpy as np
import pandas as pd
import pytest

from tests.coordinator.outlets.peers import Mosquitto
from tests.node.sources.test_record import DAY_S, recorded
from tests.node.sources.test_record_broker import recording, subscribed
from treevote.node.sources.record import Record

MONDAY_S, STEP_S = 1772409600, 60  # 2026-03-02T00:00:00Z
# Each sensor's mean in the three states, its noise, and the least change that it reports.
SENSORS = {
    "lux": ((5, 320, 480), 8, 20),
    "co2": ((430, 620, 1050), 12, 30),
    "power": ((4, 110, 240), 3, 10),
    "occupancy": ((0, 1, 1), 0, 1),
}


def made_week(seed):
    """Polled readings, and the same with only those that differ enough from the last one reported."""
    random, times = np.random.default_rng(seed), MONDAY_S + STEP_S * np.arange(7 * DAY_S // STEP_S)
    hours = (times - MONDAY_S) / 3600
    at_work = random.choice(3, len(times) // 45, p=(0.1, 0.6, 0.3)).repeat(45)
    states = np.where((hours % 24 >= 8) & (hours % 24 < 18), at_work, 0)
    polled = {name: random.normal(np.take(means, states), noise).round() for name, (means, noise, _) in SENSORS.items()}
    changes, last = [], dict.fromkeys(SENSORS, np.inf)
    for row, time_s in enumerate(times.tolist()):
        for name, values in polled.items():
            if abs(values[row] - last[name]) >= SENSORS[name][2] or row == len(times) - 1:
                last[name] = float(values[row])
                changes.append((time_s, name, last[name]))
    return pd.DataFrame({"time": map(stamp, times.tolist()), **polled}), changes, states[2::5]


def stamp(time_s):
    return datetime.fromtimestamp(time_s, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def message_of(name, value):
    """As zigbee2mqtt, ESPHome and Tasmota would publish it."""
    if name == "co2":
        return "desk/sensor/co2/state", str(value)
    if name == "power":
        return "tele/plug/SENSOR", json.dumps({"Time": "1970-01-01T00:00:09", "ENERGY": {"Power": value}})
    reading = {"occupancy": bool(value)} if name == "occupancy" else {"illuminance": value}
    return f"zigbee2mqtt/Office {name}", json.dumps(reading | {"linkquality": int(value) * 7 % 200, "battery": 97})


class Replayed(Record):
    """Its clock jumps to the made-up time of each message."""

    def __init__(self, folder, times_s):
        self._now_s, self._times_s = MONDAY_S, iter(times_s)
        super().__init__(folder, 90 * DAY_S, lambda: self._now_s)

    def add(self, message):
        self._now_s = next(self._times_s)
        super().add(message)


async def publish(changes, folder, caplog):
    caplog.set_level("INFO")
    broker, record = Mosquitto(folder), Replayed(folder / "record", [time_s for time_s, *_ in changes])
    serving = broker.serving("max_queued_messages 0")
    async with serving, recording(f"{broker.url}/#", record), aiomqtt.Client(broker.host, broker.port) as devices:
        await subscribed(caplog)
        for _, name, value in changes:
            await devices.publish(*message_of(name, value))
        await recorded(record, len(changes))
    return record.pattern


@pytest.mark.slow
def test_a_week_polled_written_on_change_or_published_has_the_same_states(treevote, tmp_path, caplog):
    polled, changes, truth = made_week(seed=0)
    polled.to_csv("polled.csv", index=False)
    rows = [(f"sensor.{name}", value, stamp(time_s)) for time_s, name, value in changes]
    pd.DataFrame(rows, columns=["entity_id", "state", "last_changed"]).to_csv("changes.csv", index=False)
    truth = pd.Series(truth, [stamp(MONDAY_S + 300 * at) for at in range(len(truth))])

    def states_of(log):
        ran = treevote("cluster", log, "--window", "5min", "--k", 3, "--out", "states.csv")
        assert ran.status == 0, ran.err
        found = pd.read_csv("states.csv", index_col="id")["cluster"]
        return found.map(truth.groupby(found).agg(lambda states: states.mode()[0])).reindex(truth.index)

    expected = states_of("polled.csv")
    assert (expected == truth).mean() >= 0.98
    for log in ("changes.csv", asyncio.run(publish(changes, tmp_path, caplog))):
        assert (states_of(log) == expected).mean() >= 0.98, log
