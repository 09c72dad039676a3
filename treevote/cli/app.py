"""The table of commands."""

from collections.abc import Callable
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from treevote.cli.commands.bound import bound
from treevote.cli.commands.cluster import cluster
from treevote.cli.commands.combine import combine
from treevote.cli.commands.consensus import demo, local
from treevote.cli.commands.coordinator import coordinator, health, page, remove, status, token
from treevote.cli.commands.node import node
from treevote.cli.commands.runs import run, runs
from treevote.cli.commands.simulate import simulate
from treevote.cli.commands.states import live, name, timeline
from treevote.cli.commands.teach import teach
from treevote.cli.flag_groups import spread

_COMMANDS: dict[str, list[Callable[..., None]]] = {
    "On this machine": [demo, cluster, combine, local, simulate, bound],
    "On a fleet": [coordinator, node, run, runs, live, timeline, name, teach, status, page, token, remove, health],
}


class _Command(TyperCommand):
    def get_params(self, ctx: Any) -> Any:
        return _with_bare_flags(super().get_params(ctx))


class _Group(TyperGroup):
    def get_params(self, ctx: Any) -> Any:
        return _with_bare_flags(super().get_params(ctx))


def _with_bare_flags(parameters: list[Any]) -> list[Any]:
    """Given no metavar, Typer would show <bool> beside a flag, as if it took a value."""
    for parameter in parameters:
        if getattr(parameter, "is_flag", False):
            parameter.metavar = ""
    return parameters


app = typer.Typer(
    cls=_Group,
    help="Many nodes, each with its own clustering of the same objects, agree on one.\n\nStart with: treevote demo",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode="markdown",
    context_settings={"help_option_names": ["-h", "--help"]},
)
for panel, commands in _COMMANDS.items():
    for command in commands:
        # So that --join-file may be TREEVOTE_JOIN_FILE, and so on.
        settings = {"auto_envvar_prefix": "TREEVOTE"} if command in (coordinator, node) else None
        app.command(cls=_Command, rich_help_panel=panel, context_settings=settings)(spread(command))


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"treevote {version('treevote')}", flush=True)
        raise typer.Exit


@app.callback()
def _program(
    _: Annotated[bool, typer.Option("--version", help="Show the version.", callback=_print_version)] = False,
) -> None:
    pass
