"""Links on top of a transport: the end that listens, and the end that dials."""

from collections.abc import Callable, Iterable
from functools import partial

from treevote.errors import BadMessageError
from treevote.wire.address import Address
from treevote.wire.frames import Frame, FrameKind, OtherVersionError, decode_frame
from treevote.wire.keys import KeyPair
from treevote.wire.link import Link, NotAdmittedError
from treevote.wire.transport import Admission, Admits, Carry, Connection, Transport


class LinkServer:
    """Sorts the frames that reach a listener into links, by their sender's key and their session.

    The keys of expected links may connect, and those that `admits` allows. With `accept`, they may open new links.
    """

    def __init__(
        self,
        transport: Transport,
        address: Address,
        keys: KeyPair,
        admits: Admits = lambda _: Admission.UNKNOWN,
        accept: Callable[[bytes, int], None] | None = None,
    ) -> None:
        self._links: dict[bytes, dict[int, Link]] = {}
        self._accept, self._judge = accept, admits
        self._listener = transport.listen(address, keys, self._admits, self._hear, self._doubt)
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

    def evict(self, keys: Iterable[bytes]) -> None:
        """Cut off keys that are no longer admitted, since a connection is judged only when it is made."""
        for link in [link for key in keys for link in self._links.get(key, {}).values()]:
            link.close()
        self._listener.evict()

    def close(self) -> None:
        for link in [link for links in self._links.values() for link in links.values()]:
            link.close()
        self._listener.close()

    def _admits(self, key: bytes) -> Admission:
        return Admission.ADMITTED if key in self._links else self._judge(key)

    def _doubt(self, key: bytes) -> None:
        for link in list(self._links.get(key, {}).values()):
            link.check()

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
        if frame.kind is FrameKind.ECHO:
            if link := self._links.get(key, {}).get(frame.session):
                link.hear_echo(frame, back)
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
        self._transport, self._keys = transport, keys
        self.leads_to = (address, peer_key)
        self.on_break: Callable[[], None] | None = None
        self._link: Link | None = None
        self._fails_if_refused = False
        self._connection = self._connect()

    def attach(self, link: Link) -> Link:
        """A link that opens itself fails if it is refused. A parent may merely have yet to expect its child."""
        self._link, self._fails_if_refused = link, link.opens
        link.carry = lambda frame: self._connection.send(frame)
        return link

    def redial(self, address: Address | None = None) -> None:
        """A refusal stands, and a dead connection looks alive, until the client connects anew."""
        self._connection.close()
        self.leads_to = (address or self.leads_to[0], self.leads_to[1])
        self._connection = self._connect()

    def close(self) -> None:
        if self._link:
            self._link.close()
        self._connection.close()

    def _connect(self) -> Connection:
        return self._transport.connect(*self.leads_to, self._keys, self._hear, self._break)

    def _break(self, refusal: Admission | None) -> None:
        if self._link is None or self._link.error:
            return
        if refusal and self._fails_if_refused:
            self._link.fail(NotAdmittedError(is_revoked=refusal is Admission.REVOKED))
            return
        self._link.check()
        if self.on_break:
            self.on_break()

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
