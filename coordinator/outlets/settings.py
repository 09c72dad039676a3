"""The options that turn the outlets on, checked before the coordinator starts."""

import re
import ssl
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import SplitResult, unquote, urlsplit

from treevote.errors import InputError
from treevote.wire.address import LOOPBACK, Address

HTTP_PORT = 7480

_BROKER_PORTS = {"mqtt": 1883, "mqtts": 8883}
_WEB_PORTS = {"http": 80, "https": 443}
# Home Assistant allows no other characters in the ids that are made from it.
_PREFIX = re.compile(r"[\w-]+(/[\w-]+)*", re.ASCII)


@dataclass(frozen=True)
class Site:
    listen: Address
    url: SplitResult | None = None  # where browsers find it, spelt as they spell an origin


@dataclass(frozen=True)
class Broker:
    address: Address
    prefix: str = "treevote"
    user: str | None = None
    password_file: Path | None = None
    tls: ssl.SSLContext | None = None

    def password(self) -> str | None:
        """Read anew for each connection. An empty file means that there is none."""
        if self.password_file is None:
            return None
        try:
            return self.password_file.read_text("utf-8-sig").rstrip("\r\n") or None
        except (OSError, UnicodeError) as error:
            cause = error.strerror if isinstance(error, OSError) else "it is not UTF-8 text"
            raise InputError(f"Cannot read --mqtt-password-file {self.password_file}: {cause}.") from None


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
            raise InputError("--http-url says where the page of --http is found. Add --http, such as --http 7480.")
        return cls(
            _site(http, http_url) if http else None, _broker(mqtt, mqtt_password_file, mqtt_ca_file) if mqtt else None
        )


def _site(http: str, http_url: str | None) -> Site:
    is_port = re.fullmatch(r":?[0-9]+", http)
    listen = Address.parse(f"{LOOPBACK}:{http.removeprefix(':')}" if is_port else http, HTTP_PORT)
    if not http_url:
        return Site(listen)
    url = _split(http_url, _WEB_PORTS)
    if url is None or url.username is not None:
        raise InputError("--http-url must be an address such as https://treevote.example.org/.")
    netloc = url.netloc.lower().removesuffix(f":{_WEB_PORTS[url.scheme]}")
    return Site(listen, url._replace(netloc=netloc, path=url.path.rstrip("/") + "/"))


def _broker(text: str, password_file: Path | None, ca_file: Path | None) -> Broker:
    """No message quotes the URL, which may hold a password."""
    url = _split(text, _BROKER_PORTS)
    if url is None:
        raise InputError("--mqtt must be mqtt://[USER@]HOST[:PORT][/PREFIX], or the same with mqtts:// for TLS.")
    if url.password is not None:
        raise InputError("Other users can see a password in --mqtt. Put it in a file, and give --mqtt-password-file.")
    prefix = url.path.strip("/") or Broker.prefix
    if not _PREFIX.fullmatch(prefix):
        raise InputError("The topics' prefix in --mqtt may have only letters, digits, -, _ and /.")
    if ca_file and url.scheme != "mqtts":
        raise InputError("--mqtt-ca-file is for TLS. Start --mqtt with mqtts://.")
    try:
        tls = ssl.create_default_context(cafile=ca_file) if url.scheme == "mqtts" else None
    except OSError as error:
        cause = "it holds no certificate in PEM form" if isinstance(error, ssl.SSLError) else error.strerror
        raise InputError(f"Cannot use --mqtt-ca-file {ca_file}: {cause}.") from None
    address = Address(str(url.hostname), url.port or _BROKER_PORTS[url.scheme])
    broker = Broker(address, prefix, unquote(url.username or "") or None, password_file, tls)
    if broker.password() and not broker.user:
        raise InputError("A password needs a user's name, as in --mqtt mqtt://USER@HOST.")
    return broker


def _split(text: str, ports: dict[str, int]) -> SplitResult | None:
    try:
        url = urlsplit(text)
        is_valid = url.scheme in ports and url.hostname and url.hostname.encode("idna") and url.port != 0
    except ValueError:
        return None
    return url if is_valid and not (url.query or url.fragment) else None
