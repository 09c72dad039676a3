"""The operator's side: requests to the coordinator that owns a state folder, and the runs stored there."""

import asyncio
import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from treevote.choices import DEFAULT_TIMEOUT_S
from treevote.coordinator.state import CONTACT_FILE, OPERATOR_KEY_FILE, STORE_FILE, open_store
from treevote.coordinator.status import RunRequest, Status
from treevote.coordinator.store.database import make_room
from treevote.coordinator.store.edits import apply
from treevote.coordinator.store.records import RunRecord
from treevote.coordinator.store.store import Store
from treevote.coordinator.topology.plan import Topology
from treevote.errors import BadMessageError, InputError, RunError
from treevote.progress import Tell, Waiting
from treevote.protocol.job import Options
from treevote.protocol.outcome import Outcome
from treevote.protocol.run import check_options
from treevote.protocol.timeline import Example, Window
from treevote.runtime.host import Host, real_host
from treevote.runtime.key_files import read_keys
from treevote.runtime.signals import run_interruptibly
from treevote.runtime.state_folder import InUseError, claim
from treevote.wire.address import Address
from treevote.wire.codec import decode, encode, unwrap_trusted, wrap
from treevote.wire.endpoints import LinkClient
from treevote.wire.frames import OtherVersionError
from treevote.wire.keys import KeyPair, Token
from treevote.wire.limits import MAX_MESSAGE_BYTES, OPERATOR_PATIENCE, STARTUP_POLL_S, STARTUP_S
from treevote.wire.link import Link, LinkError
from treevote.wire.messages import (
    Decided,
    Done,
    Edit,
    GetStatus,
    Progress,
    PruneRuns,
    PruneWindows,
    Refused,
    Remove,
    Request,
    RotateSecret,
    StartRun,
    UseRun,
    WatchLive,
)


def request_run(
    state_dir: Path,
    options: Options,
    topology: Topology,
    *,
    wait_for: int | None = 0,
    min_nodes: int | None = None,
    timeout_s: float | None = DEFAULT_TIMEOUT_S,
    live: bool = False,
    examples: Sequence[Example] = (),
    on_progress: Tell | None = None,
) -> int:
    """Have the coordinator do a run, and return its number in the store. A signal cancels the run."""
    check_options(options)
    request = StartRun(wrap(RunRequest(options, topology, wait_for or 0, min_nodes, timeout_s, live, list(examples))))
    # With --wait-for the fleet is still starting, and the coordinator may not even have its folder yet.
    startup_s = min(STARTUP_S, timeout_s or STARTUP_S) if wait_for or state_dir.exists() else 0
    return run_interruptibly(ask(state_dir, request, int, on_progress, startup_s))


def request_status(state_dir: Path) -> Status:
    return run_interruptibly(ask(state_dir, GetStatus(), Status))


def rotate_secret(state_dir: Path) -> None:
    run_interruptibly(ask(state_dir, RotateSecret(), None))


def remove_node(state_dir: Path, name: str) -> None:
    run_interruptibly(ask(state_dir, Remove(name), None))


def use_run(state_dir: Path, number: int) -> None:
    run_interruptibly(ask(state_dir, UseRun(number), None))


def edit_store(state_dir: Path, edit: Edit) -> int | None:
    """Only the holder of the folder's lock writes the store: the coordinator if it runs, and else this process."""
    path = file_in(state_dir, STORE_FILE)
    if isinstance(edit, PruneRuns | PruneWindows):
        make_room(path)
    with suppress(InUseError), claim(state_dir), closing(open_store(state_dir, is_writer=True)) as store:
        return apply(store, edit, round(1000 * time.time()))
    return run_interruptibly(ask(state_dir, edit, int | bool | None, startup_s=STARTUP_S))


def watch_live(state_dir: Path, hear: Callable[[Window], None]) -> None:
    """Until the labelling is stopped."""
    run_interruptibly(ask(state_dir, WatchLive(), None, hear=hear))


def list_runs(state_dir: Path) -> list[RunRecord]:
    """Newest first."""
    with read_store(state_dir) as store:
        return store.runs()


def load_run(state_dir: Path, number: int | None = None) -> Outcome:
    with read_store(state_dir) as store:
        return store.outcome(number)


def file_in(state_dir: Path, name: str) -> Path:
    """One of a coordinator's files, which must exist and be readable."""
    try:
        (state_dir / name).open("rb").close()
    except PermissionError:
        raise InputError(f"You may not read {state_dir}. Run this as the user that runs the coordinator.") from None
    except OSError:
        raise InputError(
            f"{state_dir} is not a coordinator's state folder. Give the --state that `treevote coordinator` was given."
        ) from None
    return state_dir / name


async def ask(
    state_dir: Path,
    request: Request,
    kind: Any,
    tell: Tell | None = None,
    startup_s: float = 0,
    hear: Callable[[Window], None] | None = None,
) -> Any:
    """Make one request of the coordinator that owns `state_dir`, and return its result, of type `kind`."""
    loop = asyncio.get_running_loop()
    deadline = loop.time() + startup_s
    with real_host() as host:
        while True:
            try:
                address, key = await _find(host, state_dir)
                break
            except (InputError, RunError):
                if loop.time() >= deadline:
                    raise
            if tell:
                tell(Waiting(f"the coordinator of {state_dir} to start"))
            await asyncio.sleep(STARTUP_POLL_S)
        return await converse(host, address, key, read_keys(state_dir / OPERATOR_KEY_FILE), request, kind, tell, hear)


async def converse(
    host: Host,
    address: Address,
    key: bytes,
    keys: KeyPair,
    request: Request,
    kind: Any,
    tell: Tell | None = None,
    hear: Callable[[Window], None] | None = None,
) -> Any:
    """One request on a link of its own. Hanging up cancels it."""
    line = LinkClient(host.transport, address, key, keys)
    link = line.attach(Link(host.new_session(), OPERATOR_PATIENCE * host.silence_s, keepalive=True, opens=True))
    link.max_bytes = MAX_MESSAGE_BYTES
    minding = asyncio.create_task(_mind(host, link, address))
    try:
        link.send(encode(request))
        while isinstance(
            answer := decode(await link.receive(), Progress | Decided | Done | Refused), Progress | Decided
        ):
            if isinstance(answer, Progress) and tell:
                tell(answer.event)
            elif isinstance(answer, Decided) and hear:
                hear(unwrap_trusted(answer.window, Window))
        if isinstance(answer, Refused):
            raise (InputError if answer.is_bad_input else RunError)(answer.reason)
        return unwrap_trusted(answer.result, kind)
    except OtherVersionError as error:
        raise RunError(error.advice("The coordinator", "this command")) from None
    except (LinkError, BadMessageError) as error:
        raise RunError(f"Lost the coordinator: {error}. `treevote runs` lists every run that finished.") from None
    finally:
        minding.cancel()
        line.close()


async def _mind(host: Host, link: Link, address: Address) -> None:
    """On one machine, a port that has closed is proof of a coordinator's death."""
    quiet = asyncio.Event()
    link.on_quiet = quiet.set
    while await quiet.wait():
        quiet.clear()
        try:
            await host.transport.reach(address)
        except OSError:
            link.fail(LinkError("it is no longer running"))


async def _find(host: Host, state_dir: Path) -> tuple[Address, bytes]:
    path = file_in(state_dir, CONTACT_FILE)
    contact = Token.parse(path.read_text(errors="replace"), str(path))
    try:
        return (await host.transport.reach(contact.addresses[0])).there, contact.key
    except OSError:
        raise RunError(
            f"The coordinator of {state_dir} is not running. Start it with `treevote coordinator --state {state_dir}`."
        ) from None


def read_store(state_dir: Path) -> closing[Store]:
    """It works whether or not the coordinator runs, and changes nothing."""
    file_in(state_dir, STORE_FILE)
    return closing(open_store(state_dir, is_writer=False))
