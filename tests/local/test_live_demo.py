"""The whole path with real logs: a row is written, a window decided, and a broker and Prometheus hear of it."""

import json
import re
import signal
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import ProxyHandler, Request, build_opener

import aiohttp
import pytest

from tests.coordinator.outlets.peers import Mosquitto, own_loopback, program, running, until
from treevote.coordinator.outlets.settings import OutletSettings
from treevote.coordinator.outlets.tokens import Role, page_address, read_token
from treevote.local.live_demo import SCENES, live_fleet, scene_at

pytestmark = pytest.mark.slow

PROMETHEUS = Path(__file__).parents[2] / "deploy/prometheus"


def test_the_demo_prints_an_address_that_works_and_leaves_nothing_behind(start, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    demo = start("demo", "--live")
    address, token = next(
        found for line in demo.stdout if (found := re.search(r"(http\S+)#token=(\S+)", line))
    ).groups()
    with build_opener(ProxyHandler({})).open(Request(address, headers={"Authorization": f"Bearer {token}"})) as reply:
        page = reply.read().decode()
    assert [scene for scene in SCENES if scene not in page] == []
    demo.send_signal(signal.SIGINT)
    assert (demo.communicate()[1], demo.returncode) == ("", 0)
    assert not list(tmp_path.glob("treevote-demo-*"))


async def test_windows_reach_a_broker_and_a_stopped_logger_fires_an_alert_in_prometheus(tmp_path):
    broker, prometheus, promtool = Mosquitto(tmp_path), program("prometheus"), program("promtool")
    settings, listen = OutletSettings.parse("0", mqtt=broker.url), f"{own_loopback()}:19090"
    async with broker.serving(), live_fleet(tmp_path, settings) as fleet, aiohttp.ClientSession() as session:
        address, token = urlsplit(page_address(fleet.state)).netloc, read_token(fleet.state, Role.READER)
        (tmp_path / "treevote.token").write_text(token)
        # The shipped files, with only the address and the waits changed.
        for path in PROMETHEUS.glob("*.yml"):
            text = path.read_text().replace("127.0.0.1:7480", address).replace("interval: 15s", "interval: 1s")
            (tmp_path / path.name).write_text(re.sub(r"for: \w+", "for: 0s", text))
        flags = [f"--config.file={tmp_path}/prometheus.yml", f"--storage.tsdb.path={tmp_path}/data"]

        async def stopped():
            async with session.get(f"http://{listen}/api/v1/alerts", raise_for_status=True) as reply:
                alerts = [alert for alert in (await reply.json())["data"]["alerts"] if alert["state"] == "firing"]
            nodes = [
                each["labels"]["node"] for each in alerts if each["labels"]["alertname"] == "TreevoteLoggerStopped"
            ]
            return nodes == ["vent"]

        async with running(prometheus, *flags, f"--web.listen-address={listen}"):
            async with broker.subscribed("treevote/state") as messages:
                windows = [json.loads((await anext(messages)).payload) for _ in range(4)]
            assert len({window["id"] for window in windows}) > 1
            fleet.loggers["vent"].cancel()
            await until(stopped)

        stored = [each for each in await fleet.service.timeline() if each.voters == len(fleet.loggers)]
        assert sum(each.name == SCENES[scene_at(each.start_ms)] for each in stored) > 0.95 * len(stored)
        async with session.get(f"http://{address}/metrics", headers={"Authorization": f"Bearer {token}"}) as reply:
            (tmp_path / "metrics").write_bytes(await reply.read())
    for check in (["metrics"], ["config", tmp_path / "prometheus.yml"]):
        with (tmp_path / "metrics").open() as metrics:
            async with running(promtool, "check", *check, stdin=metrics, stdout=None, stderr=None) as process:
                assert await process.wait() == 0
