"""What a file's columns are called as features, and what a user is told of how they were read."""

from collections.abc import Iterable
from itertools import compress
from pathlib import Path

from treevote.choices import Kind
from treevote.errors import Message, Public
from treevote.files.cells.messages import about
from treevote.files.logs.cursor import Cursor
from treevote.files.logs.layout import says_value
from treevote.files.logs.options import LogOptions
from treevote.phrases import counted, listed, quoted
from treevote.windows.recipe import Recipe, Use
from treevote.windows.summaries import Channel


def plain_uses(channels: Iterable[Channel], cursor: Cursor) -> list[Use]:
    """Each column as a level, with its name: sensors in order of their names, and columns as they stand in the file."""
    layouts, channels = cursor.layouts, list(channels)
    places = {key: place for place, key in enumerate(dict.fromkeys(key for each in layouts for key in each.values))}
    numbers = {sensor: n for n, sensor in enumerate(sorted({channel.sensor for channel in channels}), 1)}
    private = {key for layout in layouts for key in layout.private}
    are_sensors_public = all(layout.has_public_sensors for layout in layouts)
    columns = {channel.column for channel in channels}
    uses: dict[str, Use] = {}
    for sensor, key, _ in sorted(channels, key=lambda each: (each.sensor, places.get(each.column, len(places)), each)):
        shows_sensor = bool(sensor) and (len(numbers) > 1 or says_value(key))
        shows_column = not shows_sensor or sensor in uses or not (says_value(key) or len(columns) == 1)
        own = sensor if are_sensors_public else f"sensor {numbers[sensor]}"
        column = f"column {len(uses) + 1}" if key in private else key
        name, alias = (
            " ".join(compress(pair, [shows_sensor, shows_column])) for pair in [(sensor, key), (own, column)]
        )
        uses.setdefault(name, Use(sensor, key, name, "" if alias == name else alias))
    return list(uses.values())


def told_kinds(uses: Iterable[Use], options: LogOptions) -> dict[str, Kind]:
    return {use.name: kind for use in uses if (kind := options.kind_of(use.name, use.sensor, use.column))}


def log_notes(path: Path, cursor: Cursor, recipe: Recipe, options: LogOptions, n_strays: int = 0) -> list[Message]:
    layout, notes, phrases = cursor.layout, [], cursor.damage.phrases()
    used = {*layout.clock.keys, *layout.sensors, *(use.column for use in recipe.uses)}
    if unused := [key for key in [*layout.passed, *layout.values] if key not in used and not key.startswith("column ")]:
        notes.append(
            about(path, "left out column {keys}, as holding no measurement.", keys=listed(map(quoted, unused)))
        )
    if sensors := sorted({channel.sensor for channel in cursor.memories} - {"", *(use.sensor for use in recipe.uses)}):
        notes.append(
            about(path, "left out sensor {names}, as having too few readings.", names=listed(map(quoted, sensors)))
        )
    if n_strays:
        phrases.append(f"{counted(n_strays, 'row')} dated far from the rest")
    if phrases:
        rows, causes = Public(counted(cursor.damage.n_rows, "row")), Public(listed(phrases))
        notes.append(about(path, "of {rows}, it has {causes}. The rest is read.", rows=rows, causes=causes))
    return [*notes, *recipe_notes(path, recipe, options)]


def recipe_notes(path: Path, recipe: Recipe, options: LogOptions) -> list[Message]:
    told, names = told_kinds(recipe.uses, options), [name for u in recipe.uses for name in (u.name, u.sensor, u.column)]
    ignored = [quoted(use.name) for use in recipe.uses if use.kind is Kind.IGNORE and use.name not in told]
    failed = [f"{value:g} in {quoted(use.name)}" for use in recipe.uses for value in use.failed]
    found = {
        "ignored {items}, as a device's figures about itself. See {--kind}.": ignored,
        "took {items} for the mark of a failed reading, being far from all others. See {--missing}.": failed,
        "{--kind} {items} matches no measurement.": list(map(quoted, options.unmatched_kinds(names))),
    }
    return [about(path, template, items=listed(items)) for template, items in found.items() if items]
