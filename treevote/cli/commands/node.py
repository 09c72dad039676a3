"""The node daemon."""

import socket
from pathlib import Path
from typing import Annotated

import typer

from treevote.choices import NODE_PORT
from treevote.cli.logs import LogFormat, Logs, start_logging
from treevote.cli.options import OwnState, ReadingFlags, address_option
from treevote.errors import InputError
from treevote.limits import MAX_CLUSTERS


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
    algorithm: Annotated[str | None, typer.Option(help="How to cluster --features.")] = None,
    clusters: Annotated[
        int | None,
        typer.Option(
            metavar="N", min=1, max=MAX_CLUSTERS, help="Clusters to find in --features. By default, the run's k."
        ),
    ] = None,
    listen: Annotated[
        str | None,
        address_option(f"Where children connect. By default, toward the coordinator, on {NODE_PORT} if free."),
    ] = None,
    advertise: Annotated[str | None, address_option("Where children are told to connect, if not there.")] = None,
    coordinator: Annotated[str | None, address_option("Where the coordinator is, if not where the token says.")] = None,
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
        source = FeatureFile(features, reading.build(), algorithm or "kmeans", clusters)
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
