"""Where a node listens: for its children and, as a gateway, for nodes that have no route to the coordinator."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from treevote.choices import NODE_PORT
from treevote.errors import InputError
from treevote.wire.address import ANY_PORT, EVERYWHERE, Address
from treevote.wire.endpoints import LinkServer
from treevote.wire.keys import KeyPair
from treevote.wire.transport import Admission, Gateway, Listener, Route, Transport

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Addresses:
    """What the user said, if anything. In `advertise`, `ANY_PORT` means the port listened on."""

    listen: Address | None = None
    advertise: Address | None = None
    coordinators: Sequence[Address] = ()
    gateway: Address | None = None


class Ports:
    def __init__(self, transport: Transport, keys: KeyPair, addresses: Addresses) -> None:
        self._transport, self._keys, self._said = transport, keys, addresses
        self._server: LinkServer | None = None
        self._gateway_address = addresses.gateway
        self._gateway: Listener | None = None
        self.on_knock: Callable[[bytes], None] | None = None  # hears each key that is refused

    @property
    def server(self) -> LinkServer:
        assert self._server is not None
        return self._server

    def claim(self) -> None:
        """Find out at once whether the addresses that the user gave can be used."""
        if address := self._gateway_address:
            try:
                trial = self._transport.forward(address, address, Gateway(self._keys.public, address))
            except OSError as error:
                raise InputError(f"Cannot listen on {address}: {error.strerror}. Choose another --gateway.") from None
            try:
                self._gateway_address = trial.address
                self.listen("::" if ":" in address.host else EVERYWHERE)
            finally:
                trial.close()
        elif self._said.listen:
            self.listen(EVERYWHERE)

    def listen(self, here: str) -> None:
        """By default, on the address from which the coordinator is reached, and on the usual port if it is free.

        A gateway's children come from another side, so it listens on every address.
        """
        listen, advertise = self._said.listen, self._said.advertise
        everywhere = "::" if ":" in here else EVERYWHERE
        if listen:
            choices = [listen]
        elif advertise and advertise.port != ANY_PORT:
            choices = [Address(everywhere, advertise.port)]
        else:
            choices = [Address(everywhere if advertise else here, port) for port in (NODE_PORT, ANY_PORT)]
        if self._server and (listen or advertise or self._said.gateway or self._server.address.host == here):
            return
        if self._server:
            self._server.close()
        for address in choices:
            try:
                self._server = LinkServer(self._transport, address, self._keys, self._refuse)
                return
            except OSError as error:
                problem = f"Cannot listen on {address}: {error.strerror}. Choose another address with --listen."
        raise InputError(problem)

    def advertised(self, route: Route) -> Address:
        said = self._said.advertise or self.server.address
        return Address(route.here if said.is_everywhere else said.host, said.port or self.server.address.port)

    def open_gateway(self, route: Route) -> None:
        """It is open only while `route` is known to lead to the coordinator, so gateways never form a loop."""
        if self._gateway_address and not self._gateway:
            card = Gateway(self._keys.public, self.server.address)
            try:
                self._gateway = self._transport.forward(self._gateway_address, route.there, card)
            except OSError as error:
                raise InputError(f"Cannot listen on {self._gateway_address}: {error.strerror}.") from None
            log.info("Nodes may come through the gateway on %s.", self._gateway_address)

    def close_gateway(self) -> None:
        if self._gateway:
            self._gateway.close()
        self._gateway = None

    def close(self) -> None:
        self.close_gateway()
        if self._server:
            self._server.close()

    def _refuse(self, key: bytes) -> Admission:
        if self.on_knock:
            self.on_knock(key)
        return Admission.UNKNOWN
