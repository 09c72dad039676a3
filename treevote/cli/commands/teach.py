"""The command that tells a fleet which state a stretch of time was in."""

import time
from pathlib import Path
from typing import Annotated

import typer

from treevote.cli.options import CoordinatorState, Json, panel
from treevote.errors import InputError
from treevote.phrases import counted, duration, quoted

_stretch = panel("The stretch of time")


def teach(
    *,
    name: Annotated[str | None, typer.Argument(help="The state's name. Without one, the examples are listed.")] = None,
    state: CoordinatorState,
    since: Annotated[str | None, _stretch("TIME", "When it began: a time, or an age such as 2h.")] = None,
    until: Annotated[str | None, _stretch("TIME", "When it ended. By default, now.")] = None,
    forget: Annotated[
        bool, _stretch(None, "Delete the examples that have this name and overlap this stretch.", "--forget")
    ] = False,
    json: Json = False,
) -> None:
    """Store an example of a state, which every later vote on windows uses.

    Example: treevote teach --state fleet meeting --since 2026-03-02T10:00 --until 2026-03-02T11:30
    """
    from treevote.cli.display.terminal import print_json, show
    from treevote.coordinator.client import edit_store, read_store
    from treevote.files.logs.options import moment_ms_of
    from treevote.protocol.timeline import time_text
    from treevote.wire.messages import Forget, Teach, as_text

    since_ms = None if since is None else moment_ms_of(since, "--since")
    until_ms = None if until is None else moment_ms_of(until, "--until")
    if forget:
        if name is None and since is None and until is None:
            raise InputError("Say which examples to forget: give a name, --since or --until.")
        n_forgotten = edit_store(state, Forget(name and as_text(name), since_ms, until_ms)) or 0
        print_json({"forgotten": n_forgotten}) if json else show(f"Forgot {counted(n_forgotten, 'example')}.")
    elif name is None:
        _list(state, since_ms, until_ms, json)
    elif since_ms is None:
        raise InputError(f"Say when {quoted(name)} was: give --since, and --until unless it still is.")
    else:
        until_ms = round(1000 * time.time()) if until_ms is None else until_ms
        edit_store(state, Teach(as_text(name), since_ms, until_ms))
        with read_store(state) as store:
            n_windows = len(store.timeline.history(since_ms, until_ms - 1)[0])
        since, until = time_text(since_ms), time_text(until_ms)
        if json:
            print_json({"name": name.strip(), "since": since, "until": until, "windows": n_windows})
        else:
            show(
                f"{since} to {until} is an example of {quoted(name.strip())}, with {counted(n_windows, 'window')} of "
                "the timeline so far. The next run with --window learns from it."
            )


def _list(state: Path, since_ms: int | None, until_ms: int | None, as_json: bool) -> None:
    from treevote.cli.display.terminal import print_json, show, table
    from treevote.coordinator.client import read_store
    from treevote.protocol.timeline import time_text

    with read_store(state) as store:
        examples = store.timeline.examples(since_ms, until_ms)
    rows = [(each.name, time_text(each.since_ms), time_text(each.until_ms)) for each in examples]
    if as_json:
        print_json({"examples": [dict(zip(("name", "since", "until"), row, strict=True)) for row in rows]})
    elif rows:
        lengths = (duration((each.until_ms - each.since_ms) / 1000) for each in examples)
        show(table(["State", "Since", "Until", "Length"], [(*row, next(lengths)) for row in rows], (0, 1, 2)))
    else:
        show("There are no examples. Add one with: treevote teach NAME --since TIME --until TIME")
