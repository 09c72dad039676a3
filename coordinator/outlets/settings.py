"""The options that turn the outlets on, checked before the coordinator starts."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import SplitResult

from treevote.errors import InputError, Option
from treevote.runtime.broker import Broker, split_url
from treevote.wire.address import LOOPBACK, Address

HTTP_PORT = 7480

_WEB_PORTS = {"http": 80, "https": 443}
# Home Assistant allows no other characters in the ids that are made from it.
_PREFIX = re.compile(r"[\w-]+(/[\w-]+)*", re.ASCII)


@dataclass(frozen=True)
class Site:
    listen: Address
    url: SplitResult | None = None  # where browsers find it, spelt as they spell an origin


@dataclass(frozen=True)
class OutletSettings:
    site: Site | None = None
    broker: Broker | None = None

    @classmethod
    def parse(
        cls,
        http: str | None = None,
        http_url: str | None = None,
        mqtt: str | None = None,
        mqtt_password_file: Path | None = None,
        mqtt_ca_file: Path | None = None,
    ) -> "OutletSettings":
        if http_url and not http:
            raise InputError(
                "{url} says where the page is found. Add {http}.",
                url=Option("http_url"),
                http=Option("http", str(HTTP_PORT)),
            )
        return cls(
            _site(http, http_url) if http else None, _broker(mqtt, mqtt_password_file, mqtt_ca_file) if mqtt else None
        )


def _site(http: str, http_url: str | None) -> Site:
    is_port = re.fullmatch(r":?[0-9]+", http)
    listen = Address.parse(f"{LOOPBACK}:{http.removeprefix(':')}" if is_port else http, HTTP_PORT)
    if not http_url:
        return Site(listen)
    url = split_url(http_url, _WEB_PORTS)
    if url is None or url.username is not None:
        raise InputError("{url} must be an address such as https://treevote.example.org/.", url=Option("http_url"))
    netloc = url.netloc.lower().removesuffix(f":{_WEB_PORTS[url.scheme]}")
    return Site(listen, url._replace(netloc=netloc, path=url.path.rstrip("/") + "/"))


def _broker(text: str, password_file: Path | None, ca_file: Path | None) -> Broker:
    """The broker's topic is the prefix of those that are published."""
    broker = Broker.parse(text, Option("mqtt"), password_file, ca_file)
    prefix = broker.topic.strip("/") or "treevote"
    if not _PREFIX.fullmatch(prefix):
        raise InputError(
            "The topics' prefix in {option} may have only letters, digits, -, _ and /.", option=Option("mqtt")
        )
    return replace(broker, topic=prefix)
