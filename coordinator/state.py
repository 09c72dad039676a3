"""A coordinator in its state folder: its keys, its store, the join token, and the way in for an operator."""

import asyncio
import ipaddress
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress
from pathlib import Path

import ifaddr

from treevote.coordinator.daemon import Coordinator
from treevote.coordinator.outlets.serving import open_outlets
from treevote.coordinator.outlets.settings import OutletSettings
from treevote.coordinator.store.store import Store
from treevote.errors import InputError, RunError
from treevote.runtime import state_folder
from treevote.runtime.host import real_host
from treevote.runtime.key_files import COORDINATOR_KEY_FILE, read_or_make_keys
from treevote.wire.address import LOOPBACK, Address
from treevote.wire.keys import Token

TOKEN_FILE = "join.token"
STORE_FILE = "coordinator.sqlite"
OPERATOR_KEY_FILE = "operator.key"
# A token without the secret, that says where a process on this machine finds the coordinator.
CONTACT_FILE = "operator.token"

log = logging.getLogger(__name__)


@asynccontextmanager
async def open_coordinator(
    state: Path,
    listen: Address,
    advertise: Address | None = None,
    token_copy: Path | None = None,
    outlets: OutletSettings | None = None,
) -> AsyncIterator[Coordinator]:
    """Serve from `state` while the context lasts. In `advertise`, port 0 means the port listened on."""
    if advertise and advertise.is_everywhere:
        raise InputError("--advertise needs the name or address by which nodes reach this machine.")
    with state_folder.claim(state), closing(open_store(state, is_writer=True)) as store, real_host() as host:
        keys = read_or_make_keys(state / COORDINATOR_KEY_FILE)
        operator = read_or_make_keys(state / OPERATOR_KEY_FILE)

        def publish(secret: bytes) -> None:
            token = Token(_advertised(bound, advertise), keys.public, secret)
            for path in filter(None, (state / TOKEN_FILE, token_copy)):
                state_folder.write_secret(path, token.text())

        async with Coordinator(host, store, keys, listen, operator.public, publish).serving() as coordinator:
            bound = coordinator.address
            nearby = Address(LOOPBACK, bound.port) if bound.is_everywhere else bound
            state_folder.write_secret(state / CONTACT_FILE, Token([nearby], keys.public, b"").text())
            publish(coordinator.roster.secret)
            async with open_outlets(coordinator.service, state, outlets or OutletSettings.parse(None)):
                log.info("Listening on %s. Nodes join with the token in %s.", bound, state / TOKEN_FILE)
                yield coordinator


async def serve(
    state: Path,
    listen: Address,
    advertise: Address | None,
    token_copy: Path | None,
    outlets: OutletSettings | None = None,
) -> None:
    """Serve until cancelled."""
    async with open_coordinator(state, listen, advertise, token_copy, outlets) as coordinator:
        while True:
            await _beat(state, coordinator)
            await asyncio.sleep(state_folder.BEAT_S)


def open_store(state: Path, *, is_writer: bool) -> Store:
    """The folder's store. It is made only for a coordinator's first start."""
    path = state / STORE_FILE
    if (state / CONTACT_FILE).exists() and not (path.exists() and path.stat().st_size):
        raise InputError(
            f"{path} is empty or missing, though a coordinator has served from this folder. "
            "Restore it from a backup, or start a new fleet in an empty folder."
        )
    return Store(path, is_writer=is_writer)


async def _beat(state: Path, coordinator: Coordinator) -> None:
    """A coordinator that could not store a run or a vote is not healthy."""
    service = coordinator.service
    try:
        await asyncio.to_thread(coordinator.store.database.check_writable)
        service.store_problem = ""
    except RunError as error:
        service.store_problem = str(error)
    with suppress(OSError):
        await asyncio.to_thread(state_folder.beat, state, not (service.store_problem or service.live.store_problem))


def _advertised(bound: Address, advertise: Address | None) -> list[Address]:
    """Nodes try these in turn."""
    if advertise:
        return [Address(advertise.host, advertise.port or bound.port)]
    if not bound.is_everywhere:
        return [bound]
    own = [ip.ip for adapter in ifaddr.get_adapters() for ip in adapter.ips if isinstance(ip.ip, str)]
    outward = [host for host in own if not ipaddress.ip_address(host).is_loopback]
    return [Address(host, bound.port) for host in outward or [LOOPBACK]]
