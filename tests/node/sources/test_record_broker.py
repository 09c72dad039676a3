import asyncio
import gc
import os
from contextlib import asynccontextmanager

import aiomqtt
import pytest

from tests.coordinator.outlets.peers import Mosquitto, tls_listener, until
from tests.node.sources.test_record import DAY_S, NOON_S, messages_of, recorded, text_of
from treevote.errors import InputError
from treevote.node.sources import record_broker
from treevote.node.sources.record import Record
from treevote.node.sources.record_broker import MAX_PACKET_BYTES
from treevote.node.sources.recorded import Recorded, feed_of


@pytest.fixture
def record(tmp_path):
    return Record(tmp_path / "record", DAY_S)


@asynccontextmanager
async def recording(url, record, password_file=None, ca_file=None):
    feed = feed_of(url, record, password_file, ca_file)
    task = asyncio.create_task(Recorded(feed).serve_beside(asyncio.sleep(0)))
    try:
        yield feed
    finally:
        task.cancel()
        await asyncio.wait([task])


async def subscribed(caplog, times=1):
    await until(lambda: asyncio.sleep(0, caplog.text.count("Recording ") >= times))


@pytest.mark.parametrize(
    ("topic", "payload", "is_kept"),
    [
        ("zigbee2mqtt/Living room", '{"temperature":19}', True),
        ("zigbee2mqtt/garage/fridge", '{"temperature":4}', True),
        ("zigbee2mqtt/bridge/logging", '{"level":"info"}', False),
        ("zigbee2mqtt/lamp/set", '{"state":"ON"}', False),
        ("zigbee2mqtt/lamp/set/brightness", "3", False),
        ("zigbee2mqtt/lamp/get", '{"state":""}', False),
        ("zigbee2mqtt/lamp/availability", '{"state":"online"}', False),
        ("tele/plug/SENSOR", '{"ENERGY":{"Power":41}}', True),
        ("stat/plug/POWER", "ON", True),
        ("tele/plug/LWT", "Online", False),
        ("tele/plug/INFO2", '{"Info2":{}}', False),
        ("cmnd/plug/Password", "hunter2", False),
        ("desk/sensor/co2/state", "612", True),
        ("desk/sensor/co2/state", "", False),
        ("desk/switch/fan/command", "ON", False),
        ("desk/debug", "[D][sensor:094]: 612", False),
        ("desk/status", "online", False),
        ("washer/status", "rinsing", True),
        ("homeassistant/sensor/desk/co2/config", '{"name":"CO2"}', False),
        ("office/state", '{"id":"2026-03-01T08:05:00Z","cluster":2}', False),
    ],
)
async def test_readings_are_recorded_and_commands_logs_and_the_fleets_own_state_are_not(
    topic, payload, is_kept, record
):
    feed_of("mqtt://localhost/#", record, None, None).take(topic, payload.encode(), is_retained=False)
    await record.write()
    assert messages_of(record) == ([f"{topic.replace(' ', '_')} {payload}"] if is_kept else [])


@pytest.mark.parametrize(
    ("topic", "payload", "ended"),
    [
        ("z/door/availability", '{"state":"offline"}', ["z/door"]),
        ("z/bridge/state", "offline", ["z/door", "z/door_2"]),
        ("tele/plug/LWT", "Offline", ["tele/plug/SENSOR"]),
        ("desk/status", "offline", ["desk/sensor/co2/state"]),
    ],
)
async def test_a_device_that_goes_offline_ends_its_own_readings(topic, payload, ended, record):
    feed = feed_of("mqtt://localhost/#", record, None, None)
    for each in ("z/door", "z/door 2", "tele/plug/SENSOR", "desk/sensor/co2/state"):
        feed.take(each, b"1", is_retained=False)
    feed.take(topic, payload.encode(), is_retained=False)
    await record.write()
    assert messages_of(record)[4:] == [f"{each} unavailable" for each in ended]


@pytest.mark.parametrize(
    ("url", "way_out"),
    [
        ("mqtt://localhost", "needs a topic"),
        ("mqtt://localhost/a/#/b", "needs a topic"),
        ("mqtt://me:hunter2@localhost/a", "--mqtt-password-file"),
        ("MQTT://me:hunter2#@localhost/a", "--mqtt-password-file"),
        ("mqtt://me:hunter2/@localhost/a", "must be mqtt://"),
        ("tcp://me:hunter2@localhost/a", "must be mqtt://"),
        ("mqtt:/me:hunter2@localhost/a", "must be mqtt://"),
    ],
)
def test_a_wrong_url_is_refused_without_its_password(url, way_out, record):
    with pytest.raises(InputError, match=way_out) as refusal:
        feed_of(url, record, None, None)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.slow
async def test_a_real_broker_is_recorded_through_its_restart_but_for_old_and_huge_messages(record, tmp_path, caplog):
    caplog.set_level("INFO")
    broker = Mosquitto(tmp_path)
    (tmp_path / "later").mkdir()
    async with recording(f"{broker.url}/z/#", record) as feed:
        await until(lambda: asyncio.sleep(0, "cannot" in str(feed.problem)))
        with pytest.raises(InputError, match=r"cannot record z/# at .*refused"):
            await Recorded(feed).check()
        async with broker.serving(), aiomqtt.Client(broker.host, broker.port) as device:
            await subscribed(caplog)
            await device.publish("z/camera", b"9" * 2 * MAX_PACKET_BYTES)
            for value in range(900):
                await device.publish("z/door", value, retain=True)
            await recorded(record, 900)
            assert "was refused" not in caplog.text  # the broker kept it back
            await device.publish("z/camera", b"9" * 100_000)
            async with recording(f"{broker.url}/z/+", later := Record(tmp_path / "later/record", DAY_S)):
                await subscribed(caplog, 2)
                await device.publish("z/door", "new")
                assert await recorded(later, 1) == ["z/door new"]
        await until(lambda: asyncio.sleep(0, feed.problem))
        with pytest.raises(InputError, match="cannot record"):
            await Recorded(feed).windows(1000, 0, b"")
        async with broker.serving(), aiomqtt.Client(broker.host, broker.port) as device:
            await subscribed(caplog, 3)
            await device.publish("z/door", "again")
            assert await recorded(record, 902) == [f"z/door {each}" for each in [*range(900), "new", "again"]]
    assert caplog.text.count("was refused") == 1


@pytest.mark.slow
async def test_a_node_signs_in_over_tls_and_shows_no_password(record, tmp_path, caplog):
    caplog.set_level("INFO")
    broker = Mosquitto(tmp_path)
    lines, authority = tls_listener(broker, tmp_path)
    (secret := tmp_path / "secret").write_text("hunter2\n")
    async with (
        broker.serving(*lines),
        recording(f"mqtts://me@{broker.host}:18831/z", record, secret, authority) as feed,
    ):
        await until(lambda: asyncio.sleep(0, "Not authorized" in str(feed.problem)))
        secret.write_text("right\n")
        await subscribed(caplog)
    assert "hunter2" not in caplog.text
    gc.collect()


@pytest.mark.slow
async def test_a_restart_holds_the_last_values_but_a_long_absence_ends_them(record, tmp_path, caplog, monkeypatch):
    caplog.set_level("INFO")
    monkeypatch.setattr(record_broker, "_MARK_S", 0.01)
    # A thread would outlive its stopped node, and might touch the mark after the test has aged it.
    monkeypatch.setattr(record_broker, "in_thread", lambda work: asyncio.sleep(0, work()))
    broker, mark = Mosquitto(tmp_path), tmp_path / "topics"
    async with broker.serving(), aiomqtt.Client(broker.host, broker.port) as device:
        for times in (1, 2):
            async with recording(f"{broker.url}/#", record):
                await subscribed(caplog, times)
                await device.publish(f"z/{times}", "open")
                await recorded(record, times)
                await until(lambda n=times: asyncio.sleep(0, len(mark.read_text().split()) == n))
        os.utime(mark, (NOON_S, NOON_S))
        async with recording(f"{broker.url}/#", record):
            await subscribed(caplog, 3)
    assert messages_of(record) == ["z/1 open", "z/2 open", "z/1 unavailable", "z/2 unavailable"]
    assert text_of(record).endswith("2026-03-14T12:00:00.000Z z/2 unavailable\n")


async def test_a_broker_without_mqtt_5_is_asked_again_in_the_older_version(record):
    versions = asyncio.Queue()

    async def old_broker(reader, writer):
        versions.put_nowait((await reader.read(100)).partition(b"MQTT")[2][0])
        writer.write(b"\x20\x02\x00\x01")  # CONNACK: unacceptable protocol version
        writer.close()

    server = await asyncio.start_server(old_broker, "127.0.0.1", 0)
    async with server, recording(f"mqtt://127.0.0.1:{server.sockets[0].getsockname()[1]}/z", record):
        assert [await versions.get(), await versions.get()] == [5, 4]
