"""Recording the readings that devices publish to an MQTT broker, as lines of a topic and its payload."""

import asyncio
import logging
import re
import secrets
import time
from contextlib import suppress
from functools import partial

import aiomqtt
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from treevote.errors import InputError, Message, Option, Public, RunError
from treevote.node.sources.record import Feed, Record
from treevote.runtime.broker import Broker, stay_connected, until_lost
from treevote.runtime.state_folder import write_secret
from treevote.wire.threads import in_thread

MAX_PACKET_BYTES = 1_000_000  # a broker that speaks MQTT 5 does not even send a larger one
MAX_TOPICS = 10_000

# Commands, logs and descriptions of devices, as zigbee2mqtt, Tasmota, ESPHome and Home Assistant name them.
_NO_READING = re.compile(
    r"(^|/)(bridge|cmnd|discovery|discover)(/|$)|/(set|get)(/[^/]*)?$"
    r"|/(command|config|debug|availability|LWT|INFO\d|RESULT|STATUS\d*|LOGGING|UPGRADE)$"
)
_PRESENCE = re.compile(r"(.+?)/(availability|LWT|status|bridge/state)")
_ONLINE_OR_OFFLINE = re.compile(rb'(?:\{\s*"state":\s*")?(on|off)line(?:"\s*\})?', re.IGNORECASE)
# A fleet that read its own state would vote for whatever it said last.
_OWN_STATE = re.compile(rb'\{"id":"[^"]*","cluster":')
_UNSUPPORTED_VERSION = 132
_MARK_S, _LONGEST_GAP_S = 10.0, 120.0

log = logging.getLogger(__name__)


class BrokerFeed(Feed):
    def __init__(self, broker: Broker, record: Record) -> None:
        try:
            aiomqtt.Wildcard(broker.topic)
        except ValueError:
            raise InputError(
                "{option} needs a topic after the broker, as in mqtt://HOST/zigbee2mqtt/#. "
                "A + stands for one whole level, and a last # for all the rest.",
                option=Option("features"),
            ) from None
        super().__init__(f"{broker.topic} at {broker.address}", record)
        self._broker = broker
        self.problem = Message("it is connecting to {title}", title=Public(self.title))
        self._mark = record.folder.with_name("topics")  # its time of change is when the node last listened
        self._topics: set[str] = set()  # those whose last message was a reading
        self._has_mqtt_5 = True

    async def serve(self) -> None:
        with suppress(OSError):
            self._topics = set(self._mark.read_text("utf-8", "replace").split())
        await stay_connected(self._client, self._session, self._fail)

    def take(self, topic: str, payload: bytes, is_retained: bool) -> None:
        """A retained message is of unknown age, and is left out. A device that goes offline ends its readings."""
        # A reader knows a topic as one word with a slash in it.
        topic = re.sub(r"\s", "_", topic if "/" in topic else f"/{topic}")
        if (device := _PRESENCE.fullmatch(topic)) and (presence := _ONLINE_OR_OFFLINE.fullmatch(payload)):
            if presence[1].lower() == b"off":
                self._end_readings(f"{device[1]}/")
        elif payload and not (is_retained or _NO_READING.search(topic) or _OWN_STATE.match(payload)):
            if len(self._topics) < MAX_TOPICS:
                self._topics.add(topic)
            self.record.add(f"{topic} ".encode() + payload)

    def _end_readings(self, under: str, at_s: float | None = None) -> None:
        for topic in sorted(each for each in self._topics if f"{each}/".startswith(under)):
            self._topics.remove(topic)
            self.record.add(f"{topic} unavailable".encode(), at_s)

    def _client(self) -> aiomqtt.Client:
        take = self.take

        class Inbox(asyncio.Queue[aiomqtt.Message]):
            """It takes each message as it is read. The library's own queue falls behind in a burst, and drops some."""

            def put_nowait(self, item: aiomqtt.Message) -> None:
                take(item.topic.value, item.payload, item.retain)

        # The session is a clean one: messages that the broker kept for an absent node would be dated too late.
        settings = {"identifier": f"treevote{secrets.token_hex(7)}", "queue_type": Inbox}
        if not self._has_mqtt_5:
            return self._broker.client(**settings)
        limits = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
        limits.MaximumPacketSize = MAX_PACKET_BYTES
        return self._broker.client(**settings, protocol=aiomqtt.ProtocolVersion.V5, properties=limits)

    async def _session(self, client: aiomqtt.Client) -> None:
        # A value that is published on change must not be held through a time when its changes went unheard.
        with suppress(OSError):
            if time.time() - (listened_s := self._mark.stat().st_mtime) > _LONGEST_GAP_S:
                self._end_readings("", listened_s)
                await self.record.write()
        (answer,) = await client.subscribe(self._broker.topic)
        if getattr(answer, "is_failure", False):
            raise aiomqtt.MqttError(f"the subscription was refused ({answer})")
        self.problem = None
        log.info("Recording %s.", self.title)
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._keep_marking())
            await until_lost(client)

    async def _keep_marking(self) -> None:
        written = None
        while True:
            with suppress(OSError, RunError):
                topics = "\n".join(sorted(self._topics))
                await in_thread(self._mark.touch if topics == written else partial(write_secret, self._mark, topics))
                written = topics
            await asyncio.sleep(_MARK_S)

    def _fail(self, error: Exception) -> None:
        if isinstance(error, aiomqtt.MqttCodeError) and error.rc == _UNSUPPORTED_VERSION and self._has_mqtt_5:
            self._has_mqtt_5 = False
        else:
            self.fail(str(error).rstrip("."))
