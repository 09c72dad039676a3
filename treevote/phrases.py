"""Lists, counts and users' own text, as they stand in a message, and the words of a name."""

import re
from collections.abc import Iterable
from functools import lru_cache

LENGTHS_MS = {"w": 604_800_000, "d": 86_400_000, "h": 3_600_000, "min": 60_000, "s": 1_000, "ms": 1}


def listed(items: Iterable[str], most: int = 8) -> str:
    """As in "a, b and c", cut short if there are many."""
    items = list(items)
    if len(items) > most:
        return f"{', '.join(items[: most - 2])} and {len(items) - most + 2:,} more"
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


@lru_cache(4_096)
def words(name: str) -> list[str]:
    """A name's words in lower case: `CellID_2` gives cell and id, and `meter_kWh` gives meter, k and wh."""
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def quoted(text: str) -> str:
    """Short, and with no control character."""
    return f'"{printable(text[:60])}{"…" * (len(text) > 60)}"'


def printable(words: str) -> str:
    """Spell out control and direction characters, so that a name cannot move the cursor or reorder a line."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in words)


def natural_order(name: str) -> list[str | int]:
    """A sort key that puts c2 before c10."""
    return [int(part) if position % 2 else part for position, part in enumerate(re.split(r"([0-9]{1,18})", name))]


def duration(seconds: float) -> str:
    for unit, unit_s in (("days", 86_400), ("h", 3_600), ("min", 60), ("s", 1)):
        if seconds >= 2 * unit_s:
            return f"{seconds / unit_s:,.1f} {unit}"
    return f"{1000 * seconds:,.0f} ms"


def length_text(length_ms: int) -> str:
    """As `--window` takes it: 300,000 gives 5min."""
    if not length_ms:
        return "auto"
    unit = next(unit for unit, size in LENGTHS_MS.items() if length_ms % size == 0 and unit != "w")
    return f"{length_ms // LENGTHS_MS[unit]}{unit}"
