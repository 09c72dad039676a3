"""Windows and their states in the terminal."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from rich.text import Text

from treevote.cli.display.terminal import show, table, text
from treevote.coordinator.status import Why
from treevote.phrases import counted, listed
from treevote.protocol.timeline import Timeline, Window
from treevote.report.findings import percent

_LISTED_STRETCHES = 20


def window_line(window: Window) -> Text:
    how_sure = "" if window.confidence is None else f"{percent(window.confidence)}, "
    return Text.assemble(
        f"{window.id}  ", _state(window), text(f"  {how_sure}{counted(window.voters, 'voter')}", "dim")
    )


def show_timeline(timeline: Timeline, written: Sequence[Path]) -> None:
    """The latest stretches of windows in one state."""
    if not len(timeline):
        show("There are no windows here. A run with --window makes some.")
        return
    timeline = timeline.merged()
    follows = timeline.starts_ms[1:] == (timeline.starts_ms + timeline.lengths_ms)[:-1]
    starts = np.flatnonzero(np.r_[True, ~follows | (np.diff(timeline.clusters) != 0)])
    sizes = np.diff(starts, append=len(timeline))
    stretches = zip(timeline.only(starts[-_LISTED_STRETCHES:]), sizes[-_LISTED_STRETCHES:].tolist(), strict=True)
    some = f"; these are the latest {_LISTED_STRETCHES} stretches" if len(starts) > _LISTED_STRETCHES else ""
    show(f"The timeline has {counted(len(timeline), 'window')}{some}.", "")
    show(table(["From", "State", "Windows"], [(first.id, _state(first), f"{n:,}") for first, n in stretches], (0, 1)))
    show(*(f"Wrote {path}" for path in written))


def show_why(why: Why) -> None:
    against = [f"{node} (cluster {cluster})" for node, cluster in why.against.items()]
    groups = {"For": why.agreed, "Against": against, "Unfamiliar to": why.unfamiliar, "No vote from": why.absent}
    show(window_line(why.window), *(f"{title}: {listed(nodes, 50)}" for title, nodes in groups.items() if nodes))


def _state(window: Window) -> Text:
    if window.cluster is None:
        return text(window.title or "too few voters", "yellow")
    return text(f"{window.cluster} {window.name or ''}".rstrip(), "bold")
