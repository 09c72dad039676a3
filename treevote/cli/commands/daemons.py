"""The two daemons, and the commands that look after a fleet."""

import socket
from pathlib import Path
from typing import Annotated

import msgspec
import typer

from treevote.cli.display.terminal import print_json, show
from treevote.cli.logs import LogFormat, start_logging
from treevote.cli.options import Json, ReadingFlags
from treevote.errors import InputError, RunError
from treevote.limits import MAX_CLUSTERS
from treevote.views.clusterers import Algorithm
from treevote.wire.address import ANY_PORT, COORDINATOR_PORT, EVERYWHERE, NODE_PORT, Address

# Register `coordinator` and `node` with these, so that --join-file may be TREEVOTE_JOIN_FILE, and so on.
DAEMON_SETTINGS = {"auto_envvar_prefix": "TREEVOTE"}

OwnState = Annotated[
    Path, typer.Option(metavar="DIR", envvar="TREEVOTE_STATE", help="The daemon's own folder, for its keys and state.")
]
CoordinatorState = Annotated[
    Path, typer.Option(metavar="DIR", envvar="TREEVOTE_STATE", help="The coordinator's state folder.")
]
Logs = Annotated[LogFormat, typer.Option(help="The form of the log on standard error.")]


def _address(help: str) -> object:
    return typer.Option(metavar="HOST:PORT", help=help)


def coordinator(
    state: OwnState,
    listen: Annotated[str, _address("Where to listen.")] = f"{EVERYWHERE}:{COORDINATOR_PORT}",
    advertise: Annotated[str | None, _address("The address in the token. By default, this machine's own.")] = None,
    token_copy: Annotated[
        Path | None, typer.Option(metavar="PATH", help="Also keep the join token here, outside the state folder.")
    ] = None,
    log_format: Logs = LogFormat.PLAIN,
) -> None:
    """Run the coordinator. It writes the token that nodes join with to DIR/join.token."""
    from treevote.coordinator.state import serve
    from treevote.runtime.signals import run_until_stopped

    start_logging(log_format)
    advertised = Address.parse(advertise, ANY_PORT) if advertise else None
    run_until_stopped(serve(state, Address.parse(listen, COORDINATOR_PORT), advertised, token_copy))


def node(
    *,
    state: OwnState,
    name: Annotated[
        str | None, typer.Option("--name", metavar="NAME", help="The node's name. By default, the machine's.")
    ] = None,
    join_file: Annotated[
        Path | None,
        typer.Option(metavar="PATH", help="The coordinator's join.token. Or set TREEVOTE_JOIN to its text."),
    ] = None,
    labels: Annotated[Path | None, typer.Option(metavar="FILE", help="Vote with the clustering in this file.")] = None,
    features: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Cluster this table, and vote with that.")
    ] = None,
    algorithm: Annotated[Algorithm | None, typer.Option(help="How to cluster --features. By default, kmeans.")] = None,
    clusters: Annotated[
        int | None,
        typer.Option(
            metavar="N", min=1, max=MAX_CLUSTERS, help="Clusters to find in --features. By default, the run's k."
        ),
    ] = None,
    listen: Annotated[
        str | None, _address(f"Where children connect. By default, toward the coordinator, on {NODE_PORT} if free.")
    ] = None,
    advertise: Annotated[str | None, _address("Where children are told to connect, if not there.")] = None,
    coordinator: Annotated[str | None, _address("Where the coordinator is, if not where the token says.")] = None,
    log_format: Logs = LogFormat.PLAIN,
    reading: ReadingFlags,
) -> None:
    """Run a node. It joins the coordinator, votes in each run and relays for its children."""
    from treevote.node.api import Node
    from treevote.node.sources.source import FeatureFile, LabelFile, Source

    source: Source
    if labels and not features:
        if algorithm or clusters:
            raise InputError("--algorithm and --clusters are for --features. A --labels file is already clustered.")
        source = LabelFile(labels, reading.build())
    elif features and not labels:
        source = FeatureFile(features, reading.build(), algorithm or Algorithm("kmeans"), clusters)
    else:
        raise InputError("Give the node one of --labels FILE and --features FILE.")
    start_logging(log_format)
    Node(
        source,
        name=socket.gethostname() if name is None else name,
        state=state,
        join_file=join_file,
        listen=listen,
        advertise=advertise,
        coordinator=coordinator,
    ).run()


def status(state: CoordinatorState, json: Json = False) -> None:
    """Show the nodes, the tree and the latest runs."""
    from treevote.cli.display.status import show_status
    from treevote.coordinator.client import request_status

    fleet = request_status(state)
    if json:
        print_json(msgspec.to_builtins(fleet))
    else:
        show_status(fleet)


def token(
    state: CoordinatorState,
    rotate: Annotated[bool, typer.Option("--rotate", help="Replace the secret first. Members stay members.")] = False,
) -> None:
    """Print the token that new nodes join with."""
    from treevote.coordinator.client import file_in, rotate_secret
    from treevote.coordinator.state import TOKEN_FILE

    if rotate:
        rotate_secret(state)
    print(file_in(state, TOKEN_FILE).read_text().strip())


def remove(name: Annotated[str, typer.Argument(help="The node's name.")], state: CoordinatorState) -> None:
    """Revoke a node, and replace the join secret, which that node knows."""
    from treevote.coordinator.client import remove_node
    from treevote.coordinator.state import TOKEN_FILE

    remove_node(state, name)
    show(f"Removed {name}. New nodes need the new token in {state / TOKEN_FILE}.")


def health(state: OwnState) -> None:
    """Exit with 0 if the daemon of DIR is serving: a coordinator listening, or a node in touch with it."""
    from treevote.runtime.state_folder import is_healthy

    if not is_healthy(state):
        raise RunError(f"No daemon is serving from {state}.")
    show("healthy")
