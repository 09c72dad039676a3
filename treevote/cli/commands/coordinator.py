"""The coordinator daemon, and the commands that look after a fleet."""

from pathlib import Path
from typing import Annotated

import typer

from treevote.choices import COORDINATOR_PORT
from treevote.cli.broker_flags import BrokerFlags, broker_option
from treevote.cli.logs import LogFormat, start_logging
from treevote.cli.options import CoordinatorState, Json, Logs, OwnState, address_option, panel
from treevote.errors import RunError

_page = panel("The page")


def coordinator(
    *,
    state: OwnState,
    listen: Annotated[str, address_option("Where to listen.")] = f"0.0.0.0:{COORDINATOR_PORT}",
    advertise: Annotated[
        str | None, address_option("The address in the token. By default, this machine's own.")
    ] = None,
    token_copy: Annotated[
        Path | None, typer.Option(metavar="PATH", help="Also keep the join token here, outside the state folder.")
    ] = None,
    http: Annotated[
        str | None, _page("[HOST:]PORT", "Serve the page, its API and /metrics. A port alone means loopback.")
    ] = None,
    http_url: Annotated[str | None, _page("URL", "Where browsers find the page, if behind a proxy.")] = None,
    mqtt: Annotated[
        str | None, broker_option("URL", "Publish each window to mqtt[s]://[USER@]HOST[:PORT][/PREFIX].")
    ] = None,
    broker: BrokerFlags,
    log_format: Logs = LogFormat.PLAIN,
) -> None:
    """Run the coordinator. It writes the token that nodes join with to DIR/join.token."""
    from treevote.coordinator.outlets.settings import OutletSettings
    from treevote.coordinator.state import serve
    from treevote.runtime.signals import run_until_stopped
    from treevote.wire.address import ANY_PORT, Address

    start_logging(log_format)
    advertised = Address.parse(advertise, ANY_PORT) if advertise else None
    outlets = OutletSettings.parse(http, http_url, mqtt, broker.mqtt_password_file, broker.mqtt_ca_file)
    run_until_stopped(serve(state, Address.parse(listen, COORDINATOR_PORT), advertised, token_copy, outlets))


def status(state: CoordinatorState, json: Json = False) -> None:
    """Show the nodes, the tree and the latest runs."""
    import msgspec

    from treevote.cli.display.status import show_status
    from treevote.cli.display.terminal import print_json
    from treevote.coordinator.client import request_status

    fleet = request_status(state)
    if json:
        print_json(msgspec.to_builtins(fleet))
    else:
        show_status(fleet)


def page(state: CoordinatorState) -> None:
    """Print the address that signs an operator in to the coordinator's page."""
    from treevote.coordinator.outlets.tokens import page_address

    print(page_address(state))


def token(
    state: CoordinatorState,
    rotate: Annotated[
        bool, typer.Option("--rotate", help="Replace the secret first, and the page's tokens. Members stay members.")
    ] = False,
) -> None:
    """Print the token that new nodes join with."""
    from treevote.coordinator.client import file_in, rotate_secret
    from treevote.coordinator.state import TOKEN_FILE

    if rotate:
        rotate_secret(state)
    print(file_in(state, TOKEN_FILE).read_text().strip())


def remove(name: Annotated[str, typer.Argument(help="The node's name.")], state: CoordinatorState) -> None:
    """Revoke a node, and replace the join secret, which that node knows."""
    from treevote.cli.display.terminal import show
    from treevote.coordinator.client import remove_node
    from treevote.coordinator.state import TOKEN_FILE

    remove_node(state, name)
    show(f"Removed {name}. New nodes need the new token in {state / TOKEN_FILE}.")


def health(state: OwnState) -> None:
    """Exit with 0 if the daemon of DIR is serving: a coordinator listening, or a node in touch with it."""
    from treevote.cli.display.terminal import show
    from treevote.runtime.state_folder import health_problem

    if problem := health_problem(state):
        raise RunError(problem)
    show("healthy")
