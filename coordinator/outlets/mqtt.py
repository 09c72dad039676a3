"""Publishing each window to an MQTT broker.

An event only joins a bounded queue, so the broker delays nothing. Whenever some may have been lost, the current state
is looked up and published again.
"""

import asyncio
import hashlib
import logging
import socket
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import aiomqtt
import msgspec

from treevote.coordinator.events import Event, WindowDecided
from treevote.coordinator.outlets.home_assistant import discovery
from treevote.coordinator.outlets.settings import Broker
from treevote.coordinator.service import OperatorService
from treevote.errors import TreevoteError
from treevote.protocol.timeline import Window

MAX_QUEUED = 1_000

_KEEPALIVE_S = 15
_FIRST_RETRY_S, _LAST_RETRY_S = 0.25, 4.0
_FAREWELL_S = 1.0

log = logging.getLogger(__name__)
# The library would log each failure again, in its own words.
_library_log = logging.Logger("mqtt", logging.CRITICAL)


def _client_id(state: Path) -> str:
    """Under the same id, a new connection ends the last one at once. Otherwise its will would come after "online"."""
    return "treevote" + hashlib.sha256(repr((socket.gethostname(), state.absolute())).encode()).hexdigest()[:15]


@asynccontextmanager
async def publishing(service: OperatorService, state: Path, broker: Broker) -> AsyncIterator["Publisher"]:
    publisher = Publisher(service, broker, _client_id(state))
    unsubscribe = service.events.subscribe(publisher.hear)
    task = asyncio.create_task(publisher.serve())
    try:
        yield publisher
    finally:
        unsubscribe()
        while not task.done():
            task.cancel()
            await asyncio.wait([task], timeout=2 * _FAREWELL_S)


class Publisher:
    def __init__(self, service: OperatorService, broker: Broker, identifier: str) -> None:
        self._service, self._broker, self._identifier = service, broker, identifier
        self._state, self._availability = f"{broker.prefix}/state", f"{broker.prefix}/availability"
        self.queue: deque[WindowDecided] = deque(maxlen=MAX_QUEUED)
        self._has_news = asyncio.Event()
        self._is_stale = True  # the broker may not hold the current state
        self._published: Window | None = None
        self._problem: str | None = None

    def hear(self, event: Event) -> None:
        if isinstance(event, WindowDecided) and event.window.is_decided:
            self._is_stale |= len(self.queue) == MAX_QUEUED
            self.queue.append(event)
            self._has_news.set()

    async def serve(self) -> None:
        retry_s, task = _FIRST_RETRY_S, asyncio.current_task()
        # Leaving a dead connection can raise its own error in place of the cancellation.
        while task and not task.cancelling():
            try:
                async with self._client() as client:
                    log.info("Publishing to the MQTT broker at %s.", self._broker.address)
                    retry_s, self._problem = _FIRST_RETRY_S, None
                    await self._session(client)
            except* (aiomqtt.MqttError, TreevoteError) as errors:
                if (problem := str(errors.exceptions[0]).rstrip(".")) != self._problem:
                    log.warning("Cannot publish to the MQTT broker at %s: %s. Retrying.", self._broker.address, problem)
                self._problem = problem
            if not task.cancelling():
                await asyncio.sleep(retry_s)
            retry_s = min(2 * retry_s, _LAST_RETRY_S)

    def _client(self) -> aiomqtt.Client:
        broker = self._broker
        return aiomqtt.Client(
            broker.address.host,
            broker.address.port,
            username=broker.user,
            password=broker.password(),
            tls_context=broker.tls,
            identifier=self._identifier,
            will=aiomqtt.Will(self._availability, "offline", qos=1, retain=True),
            keepalive=_KEEPALIVE_S,
            max_queued_incoming_messages=1,
            logger=_library_log,
        )

    async def _session(self, client: aiomqtt.Client) -> None:
        # Windows from before the connection are history: replaying them would switch things on and off.
        self.queue.clear()
        self._is_stale, self._published = True, None
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._publish_news(client))
                async for _ in client.messages:  # there are none, but it raises as soon as the broker is gone
                    pass
        finally:
            # A broker does not send the will of a client that says goodbye.
            with suppress(aiomqtt.MqttError):
                await client.publish(self._availability, "offline", qos=1, retain=True, timeout=_FAREWELL_S)

    async def _publish_news(self, client: aiomqtt.Client) -> None:
        for topic, config in discovery(self._broker.prefix, self._state, self._availability).items():
            await client.publish(topic, msgspec.json.encode(config), qos=1, retain=True)
        await self._catch_up(client)
        await client.publish(self._availability, "online", qos=1, retain=True)
        while True:
            await self._has_news.wait()
            self._has_news.clear()
            await self._catch_up(client)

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
            await client.publish(f"{self._broker.prefix}/correction", payload, qos=1)
        elif window != self._published:
            await client.publish(self._state, payload, qos=1, retain=True)
            self._published = window
