"""An MQTT broker: how a user names it, and a connection to it that is made again whenever it is lost.

No message quotes the URL, which may hold a password. The client library is loaded only once there is a broker.
"""

import asyncio
import logging
import ssl
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import SplitResult, unquote, urlsplit

from treevote.errors import InputError, Option, Public, TreevoteError
from treevote.wire.address import Address

if TYPE_CHECKING:
    import aiomqtt

_PORTS = {"mqtt": 1883, "mqtts": 8883}
_KEEPALIVE_S = 15
_FIRST_RETRY_S, _LAST_RETRY_S = 0.25, 4.0
_PASSWORD_FILE, _CA_FILE = Option("mqtt_password_file"), Option("mqtt_ca_file")

# The library would log each failure again, in its own words.
_library_log = logging.Logger("mqtt", logging.CRITICAL)


@dataclass(frozen=True)
class Broker:
    address: Address
    topic: str  # the URL's path, which may be empty
    user: str | None = None
    password_file: Path | None = None
    tls: ssl.SSLContext | None = None

    @classmethod
    def parse(cls, text: str, option: Option, password_file: Path | None, ca_file: Path | None) -> "Broker":
        """`text` is the URL that was given as `option`. In its path, # and ? are ordinary characters."""
        url = split_url(text.replace("#", "%23").replace("?", "%3F"), _PORTS)
        if url is None:
            raise InputError(
                "{option} must be mqtt://[USER@]HOST[:PORT][/TOPIC], or the same with mqtts:// for TLS.", option=option
            )
        if url.password is not None:
            raise InputError(
                "Other users can see a password in {option}. Put it in a file, and give {file}.",
                option=option,
                file=_PASSWORD_FILE,
            )
        if ca_file and url.scheme != "mqtts":
            raise InputError("{file} is for TLS. Start {option} with mqtts://.", file=_CA_FILE, option=option)
        address = Address(str(url.hostname), url.port or _PORTS[url.scheme])
        tls = _tls_context(ca_file) if url.scheme == "mqtts" else None
        broker = cls(address, unquote(url.path[1:]), unquote(url.username or "") or None, password_file, tls)
        if broker.password() and not broker.user:
            raise InputError("A password needs a user's name, as in {option} mqtt://USER@HOST.", option=option)
        return broker

    def password(self) -> str | None:
        """The password is read anew for each connection. An empty file means that there is none."""
        if self.password_file is None:
            return None
        try:
            return self.password_file.read_text("utf-8-sig").rstrip("\r\n") or None
        except (OSError, UnicodeError) as error:
            cause = Public(str(error.strerror) if isinstance(error, OSError) else "it is not UTF-8 text")
            raise InputError(
                "Cannot read {option} {path}: {cause}.", option=_PASSWORD_FILE, path=self.password_file, cause=cause
            ) from None

    def client(self, **settings: Any) -> "aiomqtt.Client":
        """A client that is not connected yet. `settings` are further arguments of `aiomqtt.Client`."""
        import aiomqtt

        return aiomqtt.Client(
            self.address.host,
            self.address.port,
            username=self.user,
            password=self.password(),
            tls_context=self.tls,
            keepalive=_KEEPALIVE_S,
            max_queued_incoming_messages=1,
            logger=_library_log,
            **settings,
        )


async def stay_connected(
    make_client: Callable[[], "aiomqtt.Client"],
    session: Callable[["aiomqtt.Client"], Awaitable[None]],
    on_failure: Callable[[Exception], None],
) -> None:
    """Run `session` on one connection after another, until cancelled."""
    import aiomqtt

    retry_s, loop, task = _FIRST_RETRY_S, asyncio.get_running_loop(), asyncio.current_task()
    # Leaving a dead connection can raise its own error in place of the cancellation.
    while task and not task.cancelling():
        began_at = loop.time()
        try:
            async with make_client() as client:
                await session(client)
        except* (aiomqtt.MqttError, TreevoteError) as errors:
            on_failure(errors.exceptions[0])
        # A broker that accepts a client only to drop it is not called more often than one that is down.
        retry_s = _FIRST_RETRY_S if loop.time() - began_at > _KEEPALIVE_S else min(2 * retry_s, _LAST_RETRY_S)
        if not task.cancelling():
            await asyncio.sleep(retry_s)


async def until_lost(client: "aiomqtt.Client") -> None:
    """Raise `MqttError` as soon as the connection is gone."""
    import aiomqtt

    try:
        async for _ in client.messages:
            pass
    except aiomqtt.MqttError:
        raise aiomqtt.MqttError("the connection was lost") from None


def split_url(text: str, ports: dict[str, int]) -> SplitResult | None:
    """The parts of a URL that has a host and one of the schemes in `ports`, or None for any other text."""
    try:
        url = urlsplit(text)
        is_valid = url.scheme in ports and url.hostname and url.hostname.encode("idna") and url.port != 0
    except ValueError:
        return None
    return url if is_valid and not (url.query or url.fragment) else None


def _tls_context(ca_file: Path | None) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        cause = "it holds no certificate in PEM form" if isinstance(error, ssl.SSLError) else str(error.strerror)
        raise InputError(
            "Cannot use {option} {path}: {cause}.", option=_CA_FILE, path=ca_file, cause=Public(cause)
        ) from None
    if ca_file:
        # From Python 3.13 an authority must list its key's usage, which one made as mosquitto-tls(7) says does not.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context
