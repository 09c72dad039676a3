"""The templates that the reports and the live page share. Jinja escapes all text that goes into them."""

from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from treevote.phrases import counted, duration, listed, printable
from treevote.report.cluster_tables import ROW_HEIGHT
from treevote.report.findings import measure, number, percent, shortened, size
from treevote.report.timeline import N_LEVELS, moment, state_label

if TYPE_CHECKING:
    import jinja2

N_COLOURS = 12


def render(template: str, **values: object) -> str:
    return environment().get_template(template).render(values)


@cache
def environment(*more_folders: Path) -> "jinja2.Environment":
    import jinja2

    made = jinja2.Environment(
        loader=jinja2.FileSystemLoader([*more_folders, Path(__file__).with_name("templates")]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    filters = (colour, counted, duration, listed, measure, moment, number, percent, shortened, size, state_label)
    made.filters.update({each.__name__: each for each in filters})
    made.globals.update(N_LEVELS=N_LEVELS, ROW_HEIGHT=ROW_HEIGHT)
    return made


def colour(state: int) -> str:
    """A class of the style sheet."""
    return f"c{state % N_COLOURS}" if state >= 0 else state_label(state, {})
