import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import msgspec
import pytest

from treevote.coordinator.store import migrations, records
from treevote.coordinator.store.store import Store
from treevote.ensemble.certificates.certificate import Certificate
from treevote.errors import InputError, RunError
from treevote.protocol import job, outcome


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


@pytest.mark.parametrize(
    ("live", "record"),
    [
        (outcome.Outcome, records.StoredOutcome),
        (outcome.NodeScore, records.StoredNode),
        (outcome.Traffic, records.StoredTraffic),
        (outcome.LinkTraffic, records.StoredLink),
        (outcome.Means, records.StoredMeans),
        (outcome.Trait, records.StoredTrait),
        (job.Options, records.StoredOptions),
        (job.Evidence, records.StoredEvidence),
        (Certificate, records.StoredCertificate),
    ],
)
def test_a_record_holds_every_field_of_what_it_stores(live, record):
    assert {field.name for field in msgspec.structs.fields(live)} - {"align_to", "examples"} == set(
        record.__struct_fields__
    )
