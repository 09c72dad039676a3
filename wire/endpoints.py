"""Links on top of a transport: the end that listens, and the end that dials."""

from collections.abc import Callable
from functools import partial

from treevote.errors import BadMessageError
from treevote.wire.address import Address
from treevote.wire.frames import Frame, FrameKind, OtherVersionError, decode_frame
from treevote.wire.keys import KeyPair
from treevote.wire.link import Link
from treevote.wire.transport import Carry, Transport


class LinkServer:
    """Sorts the frames that reach a listener into links, by their sender's key and their session.

    With `accept`, any key may connect and open a link. Without it, only the keys of expected links may connect.
    """

    def __init__(
        self,
        transport: Transport,
        address: Address,
        keys: KeyPair,
        accept: Callable[[bytes, int], None] | None = None,
    ) -> None:
        self._links: dict[bytes, dict[int, Link]] = {}
        self._accept = accept
        self._listener = transport.listen(address, keys, self._admits, self._hear)
        self.address = self._listener.address

    def expect(self, key: bytes, link: Link) -> Link:
        """Give `link` the frames of its session from `key`, until it ends."""
        if earlier := self._links.get(key, {}).get(link.session):
            earlier.close(tell=False)
        self._links.setdefault(key, {})[link.session] = link
        link.on_end = partial(self._forget, key, link.session)
        return link

    def n_links(self, key: bytes) -> int:
        return len(self._links.get(key, ()))

    def close(self) -> None:
        for link in [link for links in self._links.values() for link in links.values()]:
            link.close()
        self._listener.close()

    def _admits(self, key: bytes) -> bool:
        return self._accept is not None or key in self._links

    def _forget(self, key: bytes, session: int) -> None:
        del self._links[key][session]
        if not self._links[key]:
            del self._links[key]

    def _hear(self, key: bytes, data: bytes, back: Carry) -> None:
        try:
            frame = decode_frame(data)
        except BadMessageError as error:
            for broken in list(self._links.get(key, {}).values()):
                broken.fail(error)
            if isinstance(error, OtherVersionError):
                back(Frame(FrameKind.RESET, False, 0).encode())
            return
        is_new = frame.session not in self._links.get(key, ())
        if is_new and self._accept and frame.kind is not FrameKind.RESET:
            if frame.opens:
                self._accept(key, frame.session)
            else:
                back(Frame(FrameKind.RESET, False, frame.session).encode())
        if link := self._links.get(key, {}).get(frame.session):
            link.carry = back
            link.hear(frame, len(data))


class LinkClient:
    """A connection to one listener. It carries one link at a time, and can outlast it."""

    def __init__(self, transport: Transport, address: Address, peer_key: bytes, keys: KeyPair) -> None:
        self.leads_to = (address, peer_key)
        self._connect = partial(transport.connect, address, peer_key, keys, self._hear)
        self._connection = self._connect()
        self._link: Link | None = None

    def attach(self, link: Link) -> Link:
        self._link = link
        link.carry = lambda frame: self._connection.send(frame)
        return link

    def redial(self) -> None:
        """A refusal stands, and a dead connection looks alive, until the client connects anew."""
        self._connection.close()
        self._connection = self._connect()

    def close(self) -> None:
        if self._link:
            self._link.close()
        self._connection.close()

    def _hear(self, data: bytes) -> None:
        if self._link is None:
            return
        try:
            frame = decode_frame(data)
        except BadMessageError as error:
            self._link.fail(error)
            return
        if frame.session == self._link.session:
            self._link.hear(frame, len(data))
