"""What a daemon needs of a network. A transport proves who sent each frame, and may lose any of them."""

from collections.abc import Callable
from enum import Enum
from typing import NamedTuple, Protocol

import msgspec

from treevote.wire.address import Address
from treevote.wire.keys import Key, KeyPair


class Admission(Enum):
    """What a listener makes of a key. The values are ZAP's status codes, which reach the caller."""

    ADMITTED = 200
    UNKNOWN = 400
    REVOKED = 500


Carry = Callable[[bytes], None]
# Hears the sender's public key, the frame, and a way to send frames back.
OnFrame = Callable[[bytes, bytes, Carry], None]
Admits = Callable[[bytes], Admission]
# Hears that a connection was refused, or with None that it dropped.
OnBreak = Callable[[Admission | None], None]


class Gateway(msgspec.Struct, frozen=True, array_like=True):
    """What a gateway says of itself: its node's key, and where that node takes children."""

    key: Key
    tree: Address


class Route(NamedTuple):
    there: Address  # with its name resolved
    here: str  # this machine's address on the way there
    gateway: Gateway | None = None  # None if the coordinator itself listens there
    is_mute: bool = False  # it took the connection and said nothing, as a frozen process does


class Listener(Protocol):
    address: Address

    def close(self) -> None: ...


class KeyedListener(Listener, Protocol):
    def evict(self) -> None:
        """Cut each connection that is not known to be of a key which is still admitted."""


class Connection(Protocol):
    def send(self, frame: bytes) -> None: ...

    def close(self) -> None: ...


class Closable(Protocol):
    def close(self) -> None: ...


class Transport(Protocol):
    """Callbacks are never called from within a `send`. A failure to listen, resolve or reach is an `OSError`."""

    def listen(
        self, address: Address, keys: KeyPair, admits: Admits, on_frame: OnFrame, on_drop: Callable[[bytes], None]
    ) -> KeyedListener:
        """Accept connections from the public keys that `admits` allows. `on_drop` hears whose connection ended."""

    def connect(
        self, address: Address, peer_key: bytes, keys: KeyPair, on_frame: Carry, on_break: OnBreak
    ) -> Connection:
        """Connect to a resolved address, and again whenever the connection drops."""

    def forward(self, address: Address, target: Address, gateway: Gateway) -> Listener:
        """Pass each connection on to `target`, unread. Closing it cuts them all."""

    def stand_in(self, address: Address, peer_key: bytes, keys: KeyPair, greeting: bytes) -> Closable:
        """Connect, send `greeting`, and then send every frame back, even while the interpreter is held."""

    async def knock(self, address: Address, peer_key: bytes, keys: KeyPair, patience_s: float) -> bool:
        """Whether the holder of `peer_key` listens at `address`. It is asked to admit `keys`, and need not."""

    async def resolve(self, address: Address) -> Address: ...

    async def reach(self, address: Address) -> Route:
        """Check that something listens at `address`, and ask whether it is a gateway."""

    def source_for(self, there: Address) -> str:
        """This machine's address on the way to a resolved address. It sends nothing."""
