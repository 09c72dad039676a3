import asyncio
import gc
import json
import re
import signal
from contextlib import suppress
from types import SimpleNamespace

import jinja2
import pytest
from msgspec.structs import replace

from tests.coordinator.outlets.hub import WINDOW_MS, open_hub
from tests.coordinator.outlets.peers import Mosquitto, tls_listener, until
from tests.fleets import made_ensemble, sources_of
from treevote.coordinator.client import ask
from treevote.coordinator.events import WindowDecided
from treevote.coordinator.outlets import freshness
from treevote.coordinator.outlets.mqtt import MAX_QUEUED, publishing
from treevote.coordinator.outlets.settings import OutletSettings
from treevote.protocol.job import Options
from treevote.views.decision import UNFAMILIAR
from treevote.wire.messages import StopLive

pytestmark = pytest.mark.slow


@pytest.fixture
def broker(tmp_path):
    return Mosquitto(tmp_path)


async def heard(messages):
    return json.loads((await anext(messages)).payload)


async def becomes(broker, availability):
    async with broker.subscribed("treevote/availability") as messages:
        async for message in messages:
            if message.payload == availability:
                return


async def test_each_window_is_published_and_a_correction_never_replaces_the_current_one(broker, tmp_path):
    async with broker.serving(), open_hub(tmp_path, mqtt=broker.url) as hub:
        await becomes(broker, b"online")
        async with broker.subscribed("treevote/state") as states, broker.subscribed("treevote/correction") as others:
            await hub.learn()
            windows = [await hub.service.current(), *[await hub.decide(code) for code in (1, 1, UNFAMILIAR, 2)]]
            assert [await heard(states) for _ in windows] == [window.summary() for window in windows]
            hub.service.events.publish(WindowDecided(replace(windows[1], cluster=0), is_current=False))
            assert await heard(others) == windows[1].summary() | {"cluster": 0}
        async with broker.subscribed("treevote/state") as states:
            assert await heard(states) == windows[-1].summary()
            await hub.service.name(2, "<b>x</b>")
            assert await heard(states) == windows[-1].summary() | {"name": "<b>x</b>"}


async def test_after_an_outage_only_the_current_state_is_published_again(broker, tmp_path, caplog):
    async with open_hub(tmp_path, mqtt=broker.url) as hub:
        await hub.learn()
        for cluster in (1, 2):
            await hub.decide(0)
            current = await hub.decide(cluster)
            async with broker.serving(), broker.subscribed("treevote/state") as states:
                assert await heard(states) == current.summary()
                assert (await hub.decide(0)).summary() == await heard(states)
                await becomes(broker, b"online")
    assert "Cannot publish to the MQTT broker" in caplog.text


async def test_a_frozen_broker_holds_up_no_run_and_the_queue_stays_bounded(broker, tmp_path):
    settings = OutletSettings.parse(mqtt=broker.url).broker
    async with (
        broker.serving() as process,
        open_hub(tmp_path, sources_of(made_ensemble(3))) as hub,
        publishing(hub.service, hub.state, settings) as publisher,
    ):
        await becomes(broker, b"online")
        await hub.learn()
        process.send_signal(signal.SIGSTOP)
        current = await hub.decide(2)
        for age in range(1, 3 * MAX_QUEUED):
            hub.service.events.publish(WindowDecided(replace(current, start_ms=WINDOW_MS * age), is_current=False))
        assert len(publisher.queue) == MAX_QUEUED
        assert len((await hub.fleet.run(Options(k=4))).clusters) == 4
        process.send_signal(signal.SIGCONT)
        async with broker.subscribed("treevote/state") as states:
            while await heard(states) != current.summary():
                pass


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
async def test_a_coordinator_that_stops_or_is_killed_becomes_unavailable(how, broker, start):
    async with broker.serving():
        coordinator = start("coordinator", "--state", "fleet", "--listen", "127.0.0.1:0", "--mqtt", broker.url)
        await becomes(broker, b"online")
        coordinator.send_signal(how)
        await becomes(broker, b"offline")
        assert await asyncio.to_thread(coordinator.wait) == (0 if how == signal.SIGTERM else -how)


async def test_home_assistant_is_told_of_sensors_whose_templates_read_the_state(broker, tmp_path):
    async with broker.serving(), open_hub(tmp_path, mqtt=f"{broker.url}/site/a") as hub:
        await hub.learn()
        await hub.service.name(1, "{{ 7*7 }}")
        windows = [await hub.decide(code) for code in (0, 1, UNFAMILIAR)]
        async with broker.subscribed("site/a/availability") as availability:
            await anext(availability)
        async with broker.subscribed("homeassistant/#") as messages:
            retained = [await anext(messages) for _ in range(3)]
    shown = {}
    for message in retained:
        config = json.loads(message.payload)
        assert (
            re.fullmatch(r"homeassistant/sensor/([a-zA-Z0-9_-]+)/config", str(message.topic))[1] == config["unique_id"]
        )
        assert (config["state_topic"], config["availability_topic"]) == ("site/a/state", "site/a/availability")
        assert config["device"]["identifiers"]
        template = jinja2.Template(config["value_template"], undefined=jinja2.StrictUndefined)
        shown[config["name"]] = [template.render(value_json=window.summary()) for window in windows]
    assert shown == {
        "State": ["state 0", "{{ 7*7 }}", "unfamiliar"],
        "Confidence": ["75.0", "75.0", "0"],
        "Window": [window.id for window in windows],
    }


# paho leaves the socket of a failed handshake to the garbage collector.
@pytest.mark.filterwarnings("ignore:unclosed <ssl.SSLSocket:ResourceWarning")
async def test_over_tls_the_certificate_and_the_password_must_both_be_right(broker, tmp_path, caplog):
    lines, authority = tls_listener(broker, tmp_path)
    (secret := tmp_path / "secret").write_text("wrong\n")
    options = {"mqtt": f"mqtts://me@{broker.host}:18831", "mqtt_password_file": secret}

    async with broker.serving(*lines):
        async with open_hub(tmp_path, **options):
            await until(lambda: asyncio.sleep(0, "certificate verify failed" in caplog.text))
        async with open_hub(tmp_path, **options, mqtt_ca_file=authority):
            await until(lambda: asyncio.sleep(0, "Not authorized" in caplog.text))
            secret.write_text("right\n")
            await becomes(broker, b"online")
    gc.collect()


async def test_a_state_is_unavailable_after_three_silent_windows_and_once_labelling_stops(
    broker, tmp_path, monkeypatch
):
    now = SimpleNamespace(s=0.0)
    monkeypatch.setattr(freshness, "time", SimpleNamespace(time=freshness.time.time, monotonic=lambda: now.s))
    async with (
        broker.serving(),
        broker.subscribed("treevote/availability") as messages,
        open_hub(tmp_path, mqtt=broker.url) as hub,
    ):
        assert (await anext(messages)).payload == b"online"
        await hub.learn()  # its last window is an hour old
        assert (await anext(messages)).payload == b"offline"
        await hub.decide(1)
        assert (await anext(messages)).payload == b"online"
        async with broker.subscribed("treevote/state") as states:
            await anext(states)
            now.s += 3 * WINDOW_MS / 1000 - 0.05
            await hub.service.name(1, "a new name is no new window")
            await anext(states)
        assert not len(messages)
        now.s += 0.05
        assert (await anext(messages)).payload == b"offline"
        await hub.decide(2)
        assert (await anext(messages)).payload == b"online"
        await ask(hub.state, StopLive(), bool)
        assert (await anext(messages)).payload == b"offline"


async def test_two_fleets_with_the_same_host_and_state_path_do_not_evict_each_other(broker, tmp_path, monkeypatch):
    identifiers = []
    for name in ("one", "other", "one"):
        async with open_hub(tmp_path / name) as hub:
            (tmp_path / "state").unlink(missing_ok=True)
            (tmp_path / "state").symlink_to(hub.state)
            settings = OutletSettings.parse(mqtt=broker.url).broker
            async with publishing(hub.service, tmp_path / "state", settings) as publisher:
                identifiers.append(publisher.identifier)
    assert identifiers[0] == identifiers[2] != identifiers[1]


async def test_a_broker_that_hangs_up_on_home_assistants_topics_still_gets_every_state(broker, tmp_path, caplog):
    async def pipe(reader, writer):
        with suppress(ConnectionError):
            while (data := await reader.read(65536)) and b"homeassistant/" not in data:
                writer.write(data)
        writer.close()

    async def strict(reader, writer):
        far_reader, far_writer = await asyncio.open_connection(broker.host, broker.port)
        await asyncio.gather(pipe(reader, far_writer), pipe(far_reader, writer))

    async with broker.serving(), await asyncio.start_server(strict, "127.0.0.1", 0) as front:
        url = f"mqtt://127.0.0.1:{front.sockets[0].getsockname()[1]}"
        async with open_hub(tmp_path, mqtt=url) as hub, broker.subscribed("treevote/state") as states:
            await until(lambda: asyncio.sleep(0, "took nothing under homeassistant/" in caplog.text))
            await hub.learn()
            assert await heard(states) == (await hub.service.current()).summary()
            for code in (1, 2):
                assert (await hub.decide(code)).summary() == await heard(states)
