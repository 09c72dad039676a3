"""How long the live page takes to load in Chromium, and a window to reach a subscriber of Mosquitto.

For the page, the nodes are real daemons on loopback, and the timeline is made up: working weeks in 5-minute windows.
For MQTT, the fleet is that of `treevote demo --live`.

    python -m benchmarks.page [--nodes 400] [--days 365] [--windows 30] [--screenshots DIR]
"""

import argparse
import asyncio
import json
import resource
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np

from tests import fleets
from tests.coordinator.outlets.hub import WINDOW_MS, open_hub
from tests.coordinator.outlets.peers import Mosquitto, browser
from treevote.coordinator.events import WindowDecided
from treevote.coordinator.outlets.settings import OutletSettings
from treevote.coordinator.outlets.tokens import page_address
from treevote.ensemble.holdings import Ensemble
from treevote.local.live_demo import live_fleet
from treevote.protocol.job import Options
from treevote.simulation.synthetic import benchmark_ensemble

N_LOADS = 5
LOADED = "performance.getEntriesByType('navigation')[0].loadEventEnd"


def made_up_states(n_windows):
    hours = (time.time() / 3600 - 1) - np.arange(n_windows, 0, -1) * WINDOW_MS / 3_600_000
    is_at_work = (hours % 24 > 8) & (hours % 24 < 18) & ((hours // 24 + 3) % 7 < 5)
    return np.where(is_at_work, np.random.default_rng(0).integers(1, 4, n_windows // 9 + 1).repeat(9)[:n_windows], 0)


async def measure_page(folder, n_nodes, n_days, screenshots):
    ensemble, _ = benchmark_ensemble(300, n_nodes, 4, 0.3, seed=0)
    sources = fleets.sources_of(Ensemble([f"pi-{at}" for at in range(n_nodes)], ensemble.clusterings))
    async with browser(folder) as tab, open_hub(folder, sources, http="0") as hub:
        await hub.learn(made_up_states(n_days * 86_400_000 // WINDOW_MS))
        await hub.fleet.run(Options(k=4))
        await tab.call("Page.navigate", url=page_address(hub.state))
        await tab.until("!!document.getElementById('now')")
        for span in ("7d", "366d"):
            loads_ms, draws_ms = [], []
            for _ in range(N_LOADS):
                began = time.process_time()
                size = len(await (await hub.ask("GET", f"?span={span}")).text())
                draws_ms.append(1000 * (time.process_time() - began))
            for _ in range(N_LOADS):
                await tab.call("Page.navigate", url=f"{hub.url}?span={span}")
                loads_ms.append(await tab.until(LOADED))
            print(
                f"{n_nodes} nodes, {span}: loaded in {statistics.median(loads_ms):.0f} ms, {size / 1000:.0f} kB; "
                f"drawn in {draws_ms[0]:.0f} ms of CPU at first, and then {statistics.median(draws_ms):.0f}"
            )
        for width in (1200, 390) if screenshots else ():
            await tab.resize(width)
            (screenshots / f"page-{width}.png").write_bytes(await tab.screenshot())


async def measure_mqtt(folder, n_windows):
    broker, decided_at = Mosquitto(folder), {}

    def hear(event):
        if isinstance(event, WindowDecided):
            decided_at[event.window.id] = time.monotonic()

    async with live_fleet(folder, OutletSettings.parse(mqtt=broker.url)) as fleet:
        fleet.service.events.subscribe(hear)
        for when in ("started", "killed and restarted"):
            async with broker.serving(), broker.subscribed("treevote/state") as messages:
                began, delays_ms = time.monotonic(), []
                await anext(messages)
                first_s = time.monotonic() - began
                for _ in range(n_windows):
                    window = json.loads((await anext(messages)).payload)
                    delays_ms.append(1000 * (time.monotonic() - decided_at[window["id"]]))
            print(
                f"broker {when}: the current state after {first_s:.1f} s; "
                f"then a median of {statistics.median(delays_ms):.1f} ms, and at most {max(delays_ms):.1f} ms"
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=400)
    parser.add_argument("--days", type=int, default=365)
    parser.add_argument("--windows", type=int, default=30)
    parser.add_argument("--screenshots", type=Path)
    arguments = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    fleets.DEADLINE_S = 600
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(measure_page(Path(scratch), arguments.nodes, arguments.days, arguments.screenshots))
        asyncio.run(measure_mqtt(Path(scratch), arguments.windows))
