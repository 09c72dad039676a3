"""Publishing each window to an MQTT broker.

An event only joins a bounded queue, so the broker delays nothing. Whenever some may have been lost, the current state
is looked up and published again.
"""

import asyncio
import hashlib
import logging
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path

import aiomqtt
import msgspec

from treevote.coordinator.events import Event, FleetChanged, WindowDecided
from treevote.coordinator.outlets.freshness import Freshness
from treevote.coordinator.outlets.home_assistant import discovery
from treevote.coordinator.service import OperatorService
from treevote.errors import TreevoteError
from treevote.protocol.timeline import Window
from treevote.runtime.broker import Broker, stay_connected, until_lost
from treevote.runtime.key_files import COORDINATOR_KEY_FILE, read_keys
from treevote.wire.tasks import start_task

MAX_QUEUED = 1_000

_FAREWELL_S = 1.0

log = logging.getLogger(__name__)


def _client_id(state: Path, prefix: str) -> str:
    """The id is this fleet's alone, and outlasts a restart, so that the last connection's will precedes "online"."""
    fleet = read_keys(state / COORDINATOR_KEY_FILE).public + prefix.encode()
    return "treevote" + hashlib.sha256(fleet).hexdigest()[:14]


@asynccontextmanager
async def publishing(service: OperatorService, state: Path, broker: Broker) -> AsyncIterator["Publisher"]:
    publisher = Publisher(service, broker, _client_id(state, broker.topic))
    unsubscribe = service.events.subscribe(publisher.hear)
    task = start_task(publisher.serve())
    try:
        yield publisher
    finally:
        unsubscribe()
        while not task.done():
            task.cancel()
            await asyncio.wait([task], timeout=2 * _FAREWELL_S)


class Publisher:
    def __init__(self, service: OperatorService, broker: Broker, identifier: str) -> None:
        self._service, self._broker, self.identifier = service, broker, identifier
        self._state, self._availability = f"{broker.topic}/state", f"{broker.topic}/availability"
        self.queue: deque[WindowDecided] = deque(maxlen=MAX_QUEUED)
        self._freshness = Freshness(service)
        self._has_news = asyncio.Event()
        self._is_stale = True  # the broker may not hold the current state
        self._published: Window | None = None
        self._problem: str | None = None

    def hear(self, event: Event) -> None:
        self._freshness.hear(event)
        if isinstance(event, WindowDecided) and event.window.is_decided:
            self._is_stale |= len(self.queue) == MAX_QUEUED
            self.queue.append(event)
        if isinstance(event, WindowDecided | FleetChanged):
            self._has_news.set()

    async def serve(self) -> None:
        will = aiomqtt.Will(self._availability, "offline", qos=1, retain=True)
        client = partial(self._broker.client, identifier=self.identifier, will=will)
        await stay_connected(client, self._session, self._fail)

    def _fail(self, error: Exception) -> None:
        if (problem := str(error).rstrip(".")) != self._problem:
            log.warning("Cannot publish to the MQTT broker at %s: %s. Retrying.", self._broker.address, problem)
        self._problem = problem

    async def _session(self, client: aiomqtt.Client) -> None:
        log.info("Publishing to the MQTT broker at %s.", self._broker.address)
        # Windows from before the connection are history: replaying them would switch things on and off.
        self.queue.clear()
        self._is_stale, self._published, self._problem = True, None, None
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._publish_news(client))
                tasks.create_task(self._announce_sensors())
                await until_lost(client)
        finally:
            # A broker does not send the will of a client that says goodbye.
            with suppress(aiomqtt.MqttError):
                await client.publish(self._availability, "offline", qos=1, retain=True, timeout=_FAREWELL_S)

    async def _announce_sensors(self) -> None:
        """Discovery has a connection of its own, since a broker may close one that uses a topic that it denies."""
        try:
            async with self._broker.client(identifier=f"{self.identifier}d") as client, asyncio.TaskGroup() as tasks:
                watching = tasks.create_task(until_lost(client))
                for topic, config in discovery(self._broker.topic, self._state, self._availability).items():
                    await client.publish(topic, msgspec.json.encode(config), qos=1, retain=True)
                watching.cancel()
        except* (aiomqtt.MqttError, TreevoteError):
            log.warning("The broker took nothing under homeassistant/, so Home Assistant will not find the sensors.")

    async def _publish_news(self, client: aiomqtt.Client) -> None:
        said = ""
        while True:
            self._has_news.clear()
            await self._catch_up(client)
            left_s = self._freshness.left_s()
            # Before the first window there is no state that could be mistaken for the current one.
            if (availability := "online" if left_s or not self._published else "offline") != said:
                await client.publish(self._availability, said := availability, qos=1, retain=True)
            with suppress(TimeoutError):
                async with asyncio.timeout(left_s or None):
                    await self._has_news.wait()

    async def _catch_up(self, client: aiomqtt.Client) -> None:
        while self.queue or self._is_stale:
            if self.queue:
                event = self.queue.popleft()
                await self._publish(client, event.window, event.is_current)
                continue
            self._is_stale = False
            current = await self._service.current()
            # One that was queued meanwhile is at least as new.
            if current and not any(event.is_current for event in self.queue):
                await self._publish(client, current, is_current=True)

    async def _publish(self, client: aiomqtt.Client, window: Window, is_current: bool) -> None:
        payload = msgspec.json.encode(window.summary())
        if not is_current:
            await client.publish(f"{self._broker.topic}/correction", payload, qos=1)
        elif window != self._published:
            await client.publish(self._state, payload, qos=1, retain=True)
            self._published = window
