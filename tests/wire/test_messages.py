"""docs/protocol.md says what the code does."""

import re
from pathlib import Path

import treevote.protocol.run  # noqa: F401  (fills QUERIES)
from treevote.protocol.query import QUERIES
from treevote.wire import frames, limits, messages

PAGE = (Path(__file__).parents[2] / "docs" / "protocol.md").read_text()


def rows(heading):
    """The cells after the first of each table row in a section, by the name in the first."""
    section = PAGE.partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    return {name: rest.split(" | ") for name, rest in re.findall(r"^\| `(\w+)` \| (.*) \|$", section, re.MULTILINE)}


def names(cell):
    return tuple(re.findall(r"`(\w+)`", cell))


def test_the_page_lists_every_message_with_its_fields_in_order():
    kinds = [kind for kind in vars(messages).values() if isinstance(kind, type) and issubclass(kind, messages.Record)]
    expected = {kind.__name__: kind.__struct_fields__ for kind in kinds if not kind.__subclasses__()}
    assert {name: names(cells[0]) for name, cells in rows("Messages").items()} == expected


def test_the_page_lists_every_query_with_its_phase_and_fields():
    own = {name: query for name, query in QUERIES.items() if query.__module__.startswith("treevote.")}
    expected = {name: (query.phase, query.__struct_fields__) for name, query in own.items()}
    found = {name: (cells[0], names(cells[1])) for name, cells in rows("Queries").items()}
    for name, kind, phase in re.findall(r"`((Gather|Show)\w+)` \((?:phase )?(\w+)\)", PAGE):
        found[name] = phase, found[kind][1]
    assert found == expected


def test_the_page_gives_the_version_and_the_kinds_of_frame():
    assert f"protocol version {frames.VERSION}." in PAGE
    assert f"{frames.HEADER_BYTES}-byte header" in PAGE
    assert {name: int(cells[0]) for name, cells in rows("Frames").items()} == {
        k.name: k.value for k in frames.FrameKind
    }


def test_the_pages_limits_are_the_codes():
    found = {name: float(cells[0].replace(",", "")) for name, cells in rows("Limits").items()}
    assert found
    assert found == {name: getattr(limits, name) for name in found}
