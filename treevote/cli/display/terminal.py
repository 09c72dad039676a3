"""The terminal: results on standard output, progress and errors on standard error.

Everything shown passes through `text`, so nothing that a user wrote is read as markup or as a control sequence.
"""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from treevote.phrases import printable


def text(words: str, style: str = "") -> Text:
    return Text(printable(words), style)


def table(header: Sequence[str], rows: Iterable[Sequence[str | Text]], left: Iterable[int] = (0,)) -> Table:
    """Columns are aligned right, except those at the places in `left`."""
    built, left = Table(box=None, pad_edge=False, header_style="bold"), set(left)
    for place, title in enumerate(header):
        built.add_column(text(title), justify="left" if place in left else "right", overflow="fold")
    for row in rows:
        built.add_row(*(text(cell) if isinstance(cell, str) else cell for cell in row))
    return built


def show(*parts: RenderableType) -> None:
    """Print to standard output. Sentences are wrapped for a terminal, and left whole for a pipe."""
    console = Console()
    for part in parts:
        shown = text(part) if isinstance(part, str) else part
        console.print(shown, soft_wrap=isinstance(shown, Text) and not console.is_terminal)


def show_labelled(rows: Sequence[tuple[Text, Text]]) -> None:
    """Print sentences, each beside its label."""
    if Console().is_terminal:
        aligned = table(["", ""], rows, left=(0, 1))
        aligned.show_header, aligned.columns[0].no_wrap = False, True
        show(aligned)
    else:
        width = max((len(label) for label, _ in rows), default=0)
        show(*(f"{label.plain:{width}}  {sentence.plain}" for label, sentence in rows))


def print_json(value: Any) -> None:
    print(json.dumps(value, allow_nan=False), flush=True)


def print_error(message: str) -> None:
    lines = Text("\n").join(map(text, message.split("\n")))
    Console(stderr=True).print(text("Error:", "bold red"), lines, soft_wrap=True)


@contextmanager
def progress() -> Iterator[Callable[[object], None]]:
    """A function that hears what is going on. A terminal shows it on one passing line, and a log gets a line each."""
    console, latest = Console(stderr=True), Text("Starting")

    def tell(news: object) -> None:
        if printable(str(news)) != latest.plain:
            latest.plain = printable(str(news))
            if not console.is_interactive:
                console.print(latest, soft_wrap=True)

    if console.is_interactive:
        from rich.progress import Progress, RenderableColumn, SpinnerColumn, TimeElapsedColumn

        columns = SpinnerColumn(), TimeElapsedColumn(), RenderableColumn(latest)
        with Progress(*columns, console=console, transient=True, redirect_stdout=False) as line:
            line.add_task("", total=None)
            yield tell
    else:
        yield tell
