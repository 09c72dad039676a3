import asyncio
import shutil
import signal
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from tests.fleets import made_ensemble, real_fleet
from treevote.coordinator import client
from treevote.coordinator.client import edit_store, load_run
from treevote.coordinator.state import CONTACT_FILE, open_store
from treevote.coordinator.store import store as store_module
from treevote.coordinator.store.store import Store
from treevote.errors import InputError, RunError
from treevote.protocol.job import Options
from treevote.protocol.run import run_ensemble
from treevote.wire.messages import Forget, PruneRuns, Teach


@pytest.fixture(scope="module")
def outcome():
    return run_ensemble(made_ensemble(5, 50_000), Options(k=4, certify=True, explain=True))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "coordinator.sqlite"


@pytest.fixture
def store(path):
    with closing(Store(path)) as store:
        yield store


def test_a_result_in_many_parts_comes_back_whole(store, outcome, monkeypatch):
    monkeypatch.setattr(store_module, "PART_BYTES", 1_000)
    store.finish_run(store.begin_run("vote"), outcome)
    stored = store.outcome()
    assert stored.summary() == outcome.summary()
    np.testing.assert_array_equal(stored.labels, outcome.labels)
    np.testing.assert_array_equal(stored.memberships(), outcome.memberships())


def test_pruning_keeps_the_newest_results_frees_the_disk_and_never_reuses_a_number(store, path, outcome):
    for _ in range(10):
        store.finish_run(store.begin_run("vote"), outcome)
    store.begin_run("vote")
    store.fail_unfinished_runs("Too few nodes.")
    store.prune(keep=100)
    full_bytes = path.stat().st_size
    assert store.prune(keep=2) == 8
    assert [run.number for run in store.runs()] == [11, 10, 9]
    assert path.stat().st_size < full_bytes / 2
    assert store.prune(keep=0) == 3
    assert store.begin_run("vote") == 12


@pytest.mark.parametrize(("number", "cause"), [(None, "No run has finished"), (1, "Too few"), (10**30, "no run")])
def test_a_run_without_a_result_says_why(store, number, cause):
    store.begin_run("vote")
    store.fail_unfinished_runs("Too few nodes.")
    with pytest.raises(InputError, match=cause):
        store.outcome(number)


def test_a_full_disk_is_a_clear_error_and_loses_nothing(store, outcome):
    store.finish_run(store.begin_run("vote"), outcome)
    store.database._db.execute("PRAGMA max_page_count = 1")
    with pytest.raises(RunError, match=r"disk .* is full"):
        store.finish_run(store.begin_run("vote"), outcome)
    assert [run.number for run in store.runs() if run.state == "finished"] == [1]
    np.testing.assert_array_equal(store.outcome().labels, outcome.labels)


@pytest.fixture
def small_disk(tmp_path):
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", tmp_path], capture_output=True).returncode:
        pytest.skip("only root can mount a disk to fill")
    yield tmp_path
    subprocess.run(["umount", "--lazy", tmp_path], check=True)


@pytest.mark.parametrize("is_stopped", [False, True])
def test_pruning_makes_room_on_a_disk_that_is_really_full(small_disk, path, outcome, is_stopped):
    def fill(store):
        while True:
            store.finish_run(store.begin_run("vote"), outcome)

    with closing(Store(path)) as store:
        with pytest.raises(RunError, match="full"):
            fill(store)
        finished = [run.number for run in store.runs() if run.state == "finished"]
        if is_stopped:
            store.close()
        with pytest.raises(OSError, match="No space"):
            (small_disk / "other").write_bytes(bytes(16 << 20))
        keep = len(finished) // 2
        assert edit_store(small_disk, PruneRuns(keep)) == len(finished) - keep
    with closing(Store(path)) as store:
        store.finish_run(store.begin_run("vote"), outcome)
        for number in finished[:keep]:
            np.testing.assert_array_equal(store.outcome(number).labels, outcome.labels)


def test_a_damaged_file_is_named_and_left_alone(path):
    path.write_text("not a database" * 20)
    with pytest.raises(RunError, match=r"coordinator\.sqlite: file is not a database"):
        Store(path)
    assert path.read_text() == "not a database" * 20


WRITER = """
import pathlib, sys
from treevote.coordinator.store.store import Store
store = Store(pathlib.Path(sys.argv[1]))
outcome = store.outcome()
while True:
    store.finish_run(number := store.begin_run("vote"), outcome)
    print(number, flush=True)
"""


def test_sigkill_among_writes_loses_no_finished_run(path, outcome):
    with closing(Store(path)) as store:
        store.finish_run(store.begin_run("vote"), outcome)
    command = [sys.executable, "-c", WRITER, path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=Path(__file__).parents[3]) as writer:
        reported = [int(writer.stdout.readline()) for _ in range(5)]
        writer.send_signal(signal.SIGKILL)
        reported += map(int, writer.stdout)
    with closing(Store(path)) as store:
        for number in reported:
            np.testing.assert_array_equal(store.outcome(number).labels, outcome.labels)


@pytest.mark.parametrize("is_missing", [False, True])
def test_a_store_that_is_gone_from_a_used_folder_is_refused(tmp_path, path, is_missing):
    (tmp_path / CONTACT_FILE).touch()
    if not is_missing:
        path.touch()
    for is_writer in (False, True):
        with pytest.raises(InputError, match=r"empty or missing.*backup"):
            open_store(tmp_path, is_writer=is_writer)


@pytest.mark.parametrize("was_running", [False, True])
def test_a_backup_on_a_read_only_mount_is_read(small_disk, tmp_path_factory, outcome, was_running):
    source = tmp_path_factory.mktemp("source") / "coordinator.sqlite"
    with closing(Store(source)) as store:
        store.finish_run(store.begin_run("vote"), outcome)
        if not was_running:
            store.close()
        for each in [source, *source.parent.glob("*-wal")]:
            shutil.copy(each, small_disk)
    subprocess.run(["mount", "-o", "remount,ro", small_disk], check=True)
    assert load_run(small_disk).summary() == outcome.summary()


async def test_while_a_coordinator_runs_only_it_writes_the_store(tmp_path, monkeypatch):
    async with real_fleet(tmp_path) as fleet:
        monkeypatch.setattr(client, "open_store", None)
        monkeypatch.setattr(client, "run_interruptibly", asyncio.run)
        await asyncio.to_thread(edit_store, fleet.state, Teach("x", 0, 1))
        assert await asyncio.to_thread(edit_store, fleet.state, PruneRuns(0)) == 0
        assert len(await fleet.coordinator.service.examples()) == 1
    monkeypatch.undo()
    assert edit_store(fleet.state, Forget("x", None, None)) == 1
