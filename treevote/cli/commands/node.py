"""The node daemon."""

import socket
import time
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from treevote.choices import NODE_PORT
from treevote.cli.broker_flags import BrokerFlags
from treevote.cli.daemon_start import Serve
from treevote.cli.logs import LogFormat
from treevote.cli.options import Logs, OwnState, address_option
from treevote.cli.reading_flags import ReadingFlags
from treevote.cli.view_flags import ViewFlags
from treevote.errors import InputError, Option, Public
from treevote.files.logs.options import moment_ms_of

_KEEP = "90d"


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
        str | None,
        typer.Option(
            metavar="SOURCE",
            help="Cluster this table or log, and vote with that. Or record and cluster "
            "mqtt[s]://[USER@]HOST[:PORT]/TOPIC, a serial port, or - for standard input.",
        ),
    ] = None,
    keep: Annotated[
        str | None, typer.Option(metavar="AGE", help=f"How long such a record is kept. By default, {_KEEP}.")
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
    broker: BrokerFlags,
    view: ViewFlags,
    reading: ReadingFlags,
) -> None:
    """Run a node. It joins the coordinator, votes in each run and relays for its children."""
    if bool(labels) + bool(features) + relay != 1:
        choices = {name: Option(name, "FILE") for name in ("labels", "features")}
        raise InputError("Give the node one of {labels}, {features} and {relay}.", **choices, relay=Option("relay"))
    if not features and (view.given or share_means):
        raise InputError(
            "The options for measurements and times, such as {given}, are for {features}, and not for {other}.",
            given=Public(view.given[0]) if view.given else Option("share_means"),
            features=Option("features"),
            other=Option("labels" if labels else "relay"),
        )
    from treevote.cli.node_daemon import Data, serve_node

    settings: dict[str, Any] = {"reading": reading.build()}
    if features:
        settings |= {"algorithm": view.build_algorithm(), "n_clusters": view.clusters, "log": view.build_log()}
        settings["share_means"] = share_means
    keep_s = _seconds_of(keep or _KEEP)
    data = Data(labels, features, settings, keep_s, bool(keep), broker.mqtt_password_file, broker.mqtt_ca_file)
    addresses = {"listen": listen, "advertise": advertise, "coordinator": coordinator, "gateway": gateway}
    name = socket.gethostname() if name is None else name
    raise Serve(partial(serve_node, data, log_format, state, name=name, join_file=join_file, **addresses))


def _seconds_of(keep: str) -> int:
    age_s = round(time.time() - moment_ms_of(keep, "--keep") / 1000)
    if age_s < 1:
        raise InputError("{keep} would keep nothing. Give an age such as 12h or 90d.", keep=Option("keep", keep))
    return age_s
