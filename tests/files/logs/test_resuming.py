"""A repeated run reads only the new rows, and gives what a reading of the whole log gives."""

import numpy as np
import pytest

from treevote.files.cells.options import ReadOptions
from treevote.files.logs import follow, resuming
from treevote.files.logs.cursor import Cursor
from treevote.files.logs.options import LogOptions
from treevote.files.logs.view import learn, read_view
from treevote.node.sources.feature_file import FeatureFile
from treevote.protocol.job import Period, SnapshotRequest

START_S, HEADER, UTC = 1_772_352_000, "time,temp,x\n", LogOptions(timezone="UTC")
WHOLE = Period(16_000)


def rows(first, stop, *, has_shape=False):
    """A row a second. With a shape, the pitch of x changes every ten minutes."""
    seconds, rng = np.arange(first, stop), np.random.default_rng(first)
    temp = 20 + seconds // 4_000 % 2 * 5 + rng.random(len(seconds))
    x = 5 + rng.random(len(seconds)) + 3 * has_shape * np.sin(seconds * (1 + seconds // 600 % 2))
    return "".join(f"{START_S + n},{a:.2f},{b:.2f}\n" for n, a, b in zip(seconds, temp, x, strict=True))


def append(path, text):
    with path.open("a") as file:
        file.write(text)


@pytest.fixture
def counts(monkeypatch):
    """The number of rows in each batch that is read."""
    counts, reader = [], follow.BatchReader
    monkeypatch.setattr(resuming, "_WORTH_BYTES", 0)
    monkeypatch.setattr(
        follow, "BatchReader", lambda each, *rest: counts.append(len(each.lines)) or reader(each, *rest)
    )
    return counts


@pytest.fixture
def run(tmp_path, counts):
    """Learns as a node does, holds the result to a reading of everything, and gives the number of rows that it read."""

    def run(period=WHOLE, name="log.csv", log=UTC):
        expected = read_view(tmp_path / name, ReadOptions(), log, period)
        counts.clear()
        files = resuming.ResumedFiles(tmp_path / name, ReadOptions(), log, tmp_path / "state")
        found, _ = learn(files, Cursor(period.window_ms), period, 2 * START_S * 10**6)
        assert (found.recipe, found.ids.texts()) == (expected.recipe, expected.ids.texts())
        assert list(map(str, found.notes)) == list(map(str, expected.notes))
        np.testing.assert_array_equal(found.values, expected.values)
        return sum(counts)

    return run


@pytest.fixture
def path(tmp_path, run):
    (tmp_path / "log.csv").write_text(HEADER + rows(0, 20_005))
    assert run() == 20_005
    return tmp_path / "log.csv"


async def test_a_nodes_second_run_does_not_read_the_old_rows_even_after_a_restart(tmp_path, counts):
    for text in (HEADER + rows(0, 3_000), rows(3_000, 3_100)):
        append(tmp_path / "log.csv", text)
        counts.clear()
        source = FeatureFile(tmp_path / "log.csv", in_process=True)
        source.attach(tmp_path / "state", lambda: START_S + 4_000)
        holding = await source.snapshot(SnapshotRequest(2, 0, Period(100_000)))
    assert (len(holding.ids), max(counts)) == (30, 100)


def test_only_new_rows_are_read(path, run):
    assert run() == 0
    append(path, rows(20_005, 20_500) + "torn\n" + rows(20_500, 21_005))
    assert run() == 1_000


def test_a_later_file_of_a_pattern_is_read_alone_but_not_if_an_earlier_one_has_grown(path, run):
    path.with_name("log2.csv").write_text(HEADER + rows(21_000, 22_000))
    assert run(name="log*.csv") == 1_000
    append(path, rows(20_005, 20_100))
    assert run(name="log*.csv") == 21_100


def test_an_edit_that_keeps_the_length_shows(path, run):
    path.write_text(path.read_text().replace(f"{START_S + 10_000},2", f"{START_S + 10_000},1"))
    assert run() == 20_005


def test_another_length_layout_or_option_is_read_afresh(path, run):
    assert run(Period(8_000)) == 20_005
    assert run(Period(8_000), log=LogOptions(timezone="UTC", kind=["x=angle"])) == 20_005
    assert run() == 20_005
    append(path, "time,temp,x,y\n" + rows(20_005, 21_005).replace("\n", ",1.5\n"))
    assert run() == 21_005


def test_a_damaged_reading_is_passed_over(path, run):
    kept = path.parent / "state" / "plain.reading"
    kept.write_bytes(kept.read_bytes()[:-1_000])
    assert run() == 20_005


def test_the_second_pass_goes_on_too_while_its_rules_stay_the_same(path, run):
    append(path, "".join(rows(n, n + 99) + f"{START_S + n + 99},85,5.5\n" for n in range(20_005, 20_505, 100)))
    assert run() == 500 + 20_505
    append(path, rows(20_505, 20_605))
    assert run() == 2 * 100


def test_shapes_are_learnt_from_the_same_excerpts_while_the_period_slides(tmp_path, run):
    append(tmp_path / "log.csv", HEADER + rows(0, 20_000, has_shape=True))
    assert run() == 2 * 20_000
    read = []
    for since_s in (100, 200, 300, 400, 3_000, 12_000, 0):
        append(tmp_path / "log.csv", rows(stop := 20_000 + 100 * len(read), stop + 100, has_shape=True))
        read.append(run(Period(16_000, 1_000 * (START_S + since_s))) / (stop + 100))
    assert min(read) < 1.1
    assert read[-1] == 2
