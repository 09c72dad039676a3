import asyncio
import gc
import json
import re
import signal
import subprocess

import jinja2
import pytest
from msgspec.structs import replace

from tests.coordinator.outlets.hub import WINDOW_MS, open_hub
from tests.coordinator.outlets.peers import Mosquitto, program, until
from tests.fleets import made_ensemble, sources_of
from treevote.coordinator.events import WindowDecided
from treevote.coordinator.outlets.mqtt import MAX_QUEUED, publishing
from treevote.coordinator.outlets.settings import OutletSettings
from treevote.protocol.job import Options
from treevote.protocol.timeline import UNFAMILIAR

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
        await hub.learn()
        await becomes(broker, b"online")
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
    key, certificate, users, secret = (tmp_path / name for name in ("key", "certificate", "users", "secret"))
    new_key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", key]
    names = ["-subj", "/CN=broker", "-addext", f"subjectAltName=IP:{broker.host}"]
    for command in (
        [program("openssl"), "req", "-x509", *new_key, *names, "-out", certificate],
        [program("mosquitto_passwd"), "-b", "-c", users, "me", "right"],
    ):
        await asyncio.to_thread(subprocess.run, command, check=True, capture_output=True)
    secret.write_text("wrong\n")
    lines = [f"listener 18831 {broker.host}", f"certfile {certificate}", f"keyfile {key}", f"password_file {users}"]
    options = {"mqtt": f"mqtts://me@{broker.host}:18831", "mqtt_password_file": secret}

    async with broker.serving(*lines):
        async with open_hub(tmp_path, **options):
            await until(lambda: asyncio.sleep(0, "certificate verify failed" in caplog.text))
        async with open_hub(tmp_path, **options, mqtt_ca_file=certificate):
            await until(lambda: asyncio.sleep(0, "Not authorized" in caplog.text))
            secret.write_text("right\n")
            await becomes(broker, b"online")
    gc.collect()
