import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import get_args

import msgspec
import pytest

from treevote.coordinator.store import migrations, records
from treevote.coordinator.store.store import MemberDetails, Store
from treevote.errors import InputError, RunError
from treevote.protocol.outcome import Outcome

PINNED = Path(__file__).parents[2] / f"fixtures/stored-fields-{migrations.FORMAT}.json"


@pytest.fixture
def path(tmp_path):
    return Path(shutil.copy(Path(__file__).parents[2] / "fixtures/format-1/coordinator/coordinator.sqlite", tmp_path))


def contents(path):
    with closing(sqlite3.connect(path)) as db:
        return migrations.format_of(db), set(db.iterdump())


def test_format_1_becomes_the_present_format_and_loses_nothing(path):
    _, before = contents(path)
    Store(path).close()
    number, after = contents(path)
    assert number == migrations.FORMAT == 3
    assert before < after


def test_a_command_beside_the_daemon_reads_an_older_format_and_leaves_it_so(path):
    before = contents(path)
    with closing(Store(path, is_writer=False)) as store:
        assert (len(store.outcome(3).nodes), len(store.timeline.between()), store.timeline.states()) == (3, 0, {})
    assert contents(path) == before


def test_a_reader_cannot_write(path):
    Store(path).close()
    with closing(Store(path, is_writer=False)) as store, pytest.raises(RunError, match="readonly"):
        store.prune(0)


def test_a_step_that_fails_halfway_changes_nothing(path, monkeypatch):
    before = contents(path)
    monkeypatch.setattr(migrations, "STEPS", [migrations.STEPS[0], "DELETE FROM runs; DROP TABLE no_such_table;"])
    with pytest.raises(RunError, match="no_such_table"):
        Store(path)
    assert contents(path) == before


def test_a_newer_format_is_refused_untouched(path):
    with closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA user_version = 99")
    before = path.read_bytes()
    with pytest.raises(InputError, match=r"format 99.*Upgrade"):
        Store(path)
    assert path.read_bytes() == before


def stored_fields():
    """For every stored type, by where it stands: whether it is a list, and its fields with whether each is required."""
    found = {}

    def visit(place, kind):
        if isinstance(kind, type) and issubclass(kind, msgspec.Struct):
            fields = [each for each in msgspec.structs.fields(kind) if each.name not in ("align_to", "examples")]
            found[place] = kind.__struct_config__.array_like, {each.name: each.required for each in fields}
            for each in fields:
                visit(f"{place}.{each.name}", each.type)
        for part in get_args(kind):
            visit(place, part)

    address, data = get_args(MemberDetails)
    kinds = {"outcome": Outcome, "run": records.RunDetails, "plan": records.LivePlan, "address": address, "data": data}
    for place, kind in kinds.items():
        visit(place, kind)
    return found


def test_a_stored_type_changes_only_by_gaining_fields_with_defaults():
    """Run this file as a module to pin the fields of a new format."""
    now = stored_fields()
    for place, (is_list, names) in json.loads(PINNED.read_text()).items():
        is_list_now, fields = now[place]
        assert is_list_now == is_list, place
        assert list(fields)[: len(names)] == names if is_list else fields.keys() >= set(names), place
        assert not any(fields[name] for name in fields.keys() - names), place


if __name__ == "__main__":
    lines = (f'"{place}": {json.dumps([is_list, list(names)])}' for place, (is_list, names) in stored_fields().items())
    PINNED.write_text("{\n" + ",\n".join(lines) + "\n}\n")
