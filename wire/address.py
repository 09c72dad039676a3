"""Where a daemon listens, as users write it."""

from typing import Annotated, Self
from urllib.parse import urlsplit

import msgspec

from treevote.choices import COORDINATOR_PORT
from treevote.errors import InputError

EVERYWHERE = "0.0.0.0"
LOOPBACK = "127.0.0.1"
ANY_PORT = 0


class Address(msgspec.Struct, frozen=True, array_like=True):
    host: Annotated[str, msgspec.Meta(pattern=r"\A[\w.:%-]{1,255}\Z")]
    port: Annotated[int, msgspec.Meta(ge=0, le=65_535)]

    @classmethod
    def parse(cls, text: str, default_port: int) -> Self:
        """Read HOST:PORT, HOST, :PORT or PORT. Without a host it means every interface."""
        bare = text.strip().removeprefix("tcp://").replace("*", "")
        try:
            parts = urlsplit(f"//:{bare}" if bare.isdecimal() else f"//{bare}")
            if not bare or (parts.netloc != bare.rstrip("/") and not bare.isdecimal()) or parts.username:
                raise ValueError
            host = LOOPBACK if parts.hostname == "localhost" else parts.hostname or EVERYWHERE
            return msgspec.convert((host, default_port if parts.port is None else parts.port), cls)
        except ValueError:
            raise InputError(
                f"{text!r} is not an address. Write HOST:PORT, such as 192.168.1.20:{COORDINATOR_PORT}, "
                "with an IPv6 host in brackets."
            ) from None

    @property
    def is_everywhere(self) -> bool:
        return self.host in (EVERYWHERE, "::")

    @property
    def zone(self) -> str:
        """The interface of a link-local IPv6 address, which means something only on the machine that named it."""
        return self.host.partition("%")[2]

    def seen_from(self, here: str) -> "Address":
        """Another machine's link-local address, in the zone of this machine's own address `here`, if that has one."""
        zone = here.partition("%")[2]
        return Address(f"{self.host.partition('%')[0]}%{zone}", self.port) if self.zone and zone else self

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"
