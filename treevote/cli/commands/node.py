"""The node daemon."""

import socket
from pathlib import Path
from typing import Annotated

import typer

from treevote.choices import NODE_PORT
from treevote.cli.logs import LogFormat, Logs, start_logging
from treevote.cli.options import OwnState, address_option
from treevote.cli.reading_flags import ReadingFlags
from treevote.cli.view_flags import ViewFlags
from treevote.errors import InputError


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
    relay: Annotated[bool, typer.Option("--relay", help="Have no data, and only relay for other nodes.")] = False,
    share_means: Annotated[
        bool, typer.Option("--share-means", help="Let each cluster's column means leave this node, to help in naming.")
    ] = False,
    listen: Annotated[
        str | None,
        address_option(f"Where children connect. By default, toward the coordinator, on {NODE_PORT} if free."),
    ] = None,
    advertise: Annotated[str | None, address_option("Where children are told to connect, if not there.")] = None,
    coordinator: Annotated[
        list[str] | None,
        address_option("Where the coordinator or a gateway to it is, if not where the token says. May be repeated."),
    ] = None,
    gateway: Annotated[
        str | None,
        address_option("Pass on, from here, the connections of nodes that have no route to the coordinator."),
    ] = None,
    log_format: Logs = LogFormat.PLAIN,
    view: ViewFlags,
    reading: ReadingFlags,
) -> None:
    """Run a node. It joins the coordinator, votes in each run and relays for its children."""
    from treevote.node.api import Node
    from treevote.node.sources.feature_file import FeatureFile
    from treevote.node.sources.label_file import LabelFile
    from treevote.node.sources.source import NoData, Source

    if bool(labels) + bool(features) + relay != 1:
        raise InputError("Give the node one of --labels FILE, --features FILE and --relay.")
    if not features and (view.given or share_means):
        other = "A --labels file is already clustered" if labels else "A --relay has no data"
        raise InputError(
            f"--algorithm, --clusters, --share-means and the options for times are for --features. {other}."
        )
    source: Source = NoData()
    if labels:
        source = LabelFile(labels, reading.build())
    elif features:
        source = FeatureFile(
            features,
            reading.build(),
            view.build_algorithm(),
            view.clusters,
            log=view.build_log(),
            share_means=share_means,
        )
    start_logging(log_format)
    Node(
        source,
        name=socket.gethostname() if name is None else name,
        state=state,
        join_file=join_file,
        listen=listen,
        advertise=advertise,
        coordinator=coordinator,
        gateway=gateway,
    ).run()
