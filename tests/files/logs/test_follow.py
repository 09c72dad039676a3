import gzip
import json
import os
import pickle
from datetime import datetime, timedelta
from itertools import product

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from treevote.errors import InputError
from treevote.files.cells import reader
from treevote.files.cells.options import ReadOptions
from treevote.files.cells.typed import table_of
from treevote.files.logs import follow
from treevote.files.logs.cursor import Cursor
from treevote.files.logs.log import Log
from treevote.files.logs.options import LogOptions
from treevote.files.logs.view import read_view
from treevote.protocol.job import Period
from treevote.windows.recipe import Recipe

START, HEADER, BERLIN = datetime(2026, 10, 25, 1, 30), b"time,a,b\n", LogOptions(timezone="Europe/Berlin")
NOW_US = 1_800_000_000 * 10**6


def rows(first, stop, format="%Y-%m-%d %H:%M:%S", start=datetime(2026, 3, 4)):
    lines = (f"{start + timedelta(seconds=10 * n):{format}},{n * 7 % 11}.1,{n % 5}.3\n" for n in range(first, stop))
    return "".join(lines).encode()


def append(path, data):
    with path.open("ab") as file:
        file.write(data)


class Reader:
    def __init__(self, path, recipe=b""):
        self.log = Log(path, BERLIN, Cursor(60_000, Recipe.from_bytes(recipe)))

    def __call__(self):
        """The closed windows, as bytes to compare to the last bit."""
        log, is_done = self.log, False
        while not is_done:
            step = follow.advance(log.path, ReadOptions(), BERLIN, pickle.loads(pickle.dumps(log.cursor)))
            log.take(step, NOW_US)
            is_done = step.is_done
        features, self.stop = log.since(0, log.cursor.recipe if log.cursor.recipe.uses else log.plain(), NOW_US, 0)
        return by_window(features)


def by_window(features):
    values = np.where(np.isnan(features.values), np.nan, features.values + 0)
    return dict(zip(features.ids.texts(), map(bytes, values), strict=True))


@pytest.fixture
def whole(tmp_path):
    def read(data):
        (tmp_path / "whole").write_bytes(HEADER + data)
        found = (each := Reader(tmp_path / "whole"))()
        read.stop = each.stop
        return found

    return read


def rough_log(rng, is_long):
    """Every kind of column, through autumn's repeated hour, with outages, failed readings and rows dated 1970."""
    seconds = np.cumsum(np.where(np.arange(700) % 150 == 149, 1_200, 10))
    times = pd.Series(START + pd.to_timedelta(seconds - 3_600 * (seconds >= 5_400), "s"))
    times[(rng.random(700) < 0.01) & (seconds > 6_000)] = datetime(1970, 1, 2)
    mode = pd.Series(np.take(["heat", "idle", "off"], np.cumsum(rng.random(700) < 0.05), mode="wrap"))
    columns = {
        "temp": np.where(rng.random(700) < 0.06, rng.choice(["---", "9999", "", "85"], 700), rng.normal(20, 1, 700)),
        "wave": np.sin(np.arange(700) / np.where(seconds < 5_000, 0.7, 2)).round(3),
        "meter": np.cumsum(rng.random(700)).round(3) % 200,
        "heading": rng.integers(360, size=700),
        "mode": mode.where(mode != mode.shift(), ""),
    }
    frame = pd.DataFrame({"time": times, **columns}).astype(str)
    if is_long:
        frame = frame.set_index("time").rename_axis(columns="sensor").stack().rename("value").reset_index()
    return frame[frame.value != ""] if is_long else frame


@pytest.mark.parametrize("seed", range(4))
def test_the_same_cells_give_the_same_windows_as_a_file_a_frame_and_a_log_however_it_grows(seed, tmp_path):
    rng, path, period = np.random.default_rng(seed), tmp_path / "log.csv", Period(60_000)
    frame = rough_log(rng, is_long=seed % 2)
    path.write_bytes(data := frame.to_csv(index=False).encode())
    features = read_view(path, ReadOptions(), BERLIN, period)
    assert features.kinds == {"meter": "total", "heading": "angle", "mode": "category"}
    assert np.nanmax(features.values[:, features.names.index("temp")]) < 25
    expected = by_window(features)
    assert by_window(read_view(table_of(frame.reset_index(drop=True), path), ReadOptions(), BERLIN, period)) == expected
    read = Reader(path, features.recipe)
    for size_bytes in np.unique([*rng.integers(400, len(data), 25), len(data)]):
        path.write_bytes(data[:size_bytes])
        found = {window: figures for window, figures in read().items() if window > "2026"}
        assert list(found.items()) == list(expected.items())[: len(found)]
    assert found == expected


def test_the_same_cells_give_the_same_rows_as_a_file_and_a_frame(tmp_path):
    frame = rough_log(np.random.default_rng(0), is_long=False)[:300]
    for cells in (frame, frame.assign(time=[f"p{n}" for n in range(300)]).rename(columns={"time": "id"})):
        cells.to_csv(path := tmp_path / "log.csv", index=False)
        file, table = (read_view(each, ReadOptions(), BERLIN, None) for each in (path, table_of(cells, path)))
        assert (by_window(file), file.columns) == (by_window(table), table.columns)
        assert np.nanmax(file.values[:, 0]) < 25
        assert file.kinds == {"heading": "angle", "mode": "category"}


def test_blocks_and_pauses_change_nothing(whole, monkeypatch):
    expected = whole(rows(0, 400))
    monkeypatch.setattr(reader, "_BLOCK_BYTES", 500)
    monkeypatch.setattr(follow, "_BYTES_AT_A_GO", 3_000)
    assert whole(rows(0, 400)) == expected


def test_only_the_new_part_is_parsed(tmp_path, monkeypatch):
    path, parsed = tmp_path / "log.csv", []
    path.write_bytes(HEADER + rows(0, 300))
    (read := Reader(path))()
    batches = follow.batches
    monkeypatch.setattr(follow, "batches", lambda *a, **k: [parsed.extend(b.lines) or b for b in batches(*a, **k)])
    append(path, rows(300, 310)[:-4])
    read()
    assert parsed == list(range(302, 311))


def renamed(path):
    append(path, rows(300, 320))
    path.rename(path.with_suffix(".csv.1"))
    path.write_bytes(HEADER + rows(320, 400))


def copied_and_cut(path):
    path.with_suffix(".csv.1").write_bytes(path.read_bytes() + rows(300, 320))
    path.write_bytes(rows(320, 400))


def cut_under_its_logger(path):
    path.write_bytes(b"\0" * path.stat().st_size + rows(300, 400))


def compressed(path):
    path.with_suffix(".csv.1.gz").write_bytes(gzip.compress(path.read_bytes() + rows(300, 320)))
    path.write_bytes(HEADER + rows(320, 400))


def moved_to_another_folder(path):
    append(path, rows(300, 320))
    (path.parent / "old").mkdir()
    path.rename(path.parent / "old" / "log.csv.1")
    path.write_bytes(HEADER + rows(320, 400))


def rotated_twice(path):
    path.with_suffix(".csv.2.zst").write_bytes(pa.compress(path.read_bytes() + rows(300, 320), "zstd", asbytes=True))
    os.utime(path.with_suffix(".csv.2.zst"), (0, 0))
    path.with_suffix(".csv.1").write_bytes(rows(320, 350))
    path.with_name("log2.csv").write_bytes(HEADER + rows(330, 340).replace(b".1,", b".9,"))  # another sensor's
    path.write_bytes(rows(350, 400))


def written_again(path):
    path.with_name("new").write_bytes(HEADER + rows(0, 400))
    path.with_name("new").replace(path)


ROTATIONS = [renamed, copied_and_cut, cut_under_its_logger, compressed, rotated_twice, written_again]


@pytest.mark.parametrize(
    ("rotate", "name"), [*product(ROTATIONS, ["log.csv", "log.csv*"]), (moved_to_another_folder, "log.csv")]
)
def test_rotation_loses_no_row_and_counts_none_twice(rotate, name, tmp_path, whole):
    path, read = tmp_path / "log.csv", Reader(tmp_path / name)
    path.write_bytes(HEADER + rows(0, 300))
    read()
    rotate(path)
    assert read() == whole(rows(0, 400))
    append(path, rows(400, 420))
    assert read() == whole(rows(0, 420))
    assert not read.log.cursor.damage.found


@pytest.mark.parametrize("shifts", [False, True], ids=["by date", "by number"])
def test_a_file_that_was_empty_when_last_seen_is_read_after_it_is_rotated(shifts, tmp_path, whole):
    path, first, second = (tmp_path / f"log.csv{ending}" for ending in ("", ".1", ".2"))
    path.write_bytes(HEADER + rows(0, 300))
    (read := Reader(path))()
    os.utime(path.rename(first), (1_000, 1_000))
    path.touch()
    read()
    append(path, HEADER + rows(300, 350))
    if shifts:
        first.rename(second)
    path.rename(first if shifts else second)
    path.write_bytes(HEADER + rows(350, 400))
    assert read() == whole(rows(0, 400))


def test_a_logger_may_go_on_with_the_old_file_for_a_while(tmp_path, whole):
    path, old = tmp_path / "log.csv", tmp_path / "log.csv.1"
    path.write_bytes(HEADER + rows(0, 30))
    (read := Reader(path))()
    path.rename(old)
    read()
    path.touch()
    append(old, rows(30, 50))
    assert read() == whole(rows(0, 50))
    append(old, rows(50, 55))
    append(path, HEADER + rows(55, 70))
    assert read() == whole(rows(0, 70))


def test_an_emptied_log_keeps_its_windows_and_a_deleted_one_is_missed(tmp_path, whole):
    path = tmp_path / "log.csv"
    path.write_bytes(HEADER + rows(0, 30))
    (read := Reader(path))()
    path.write_bytes(b"")
    assert read() == whole(rows(0, 30))
    append(path, rows(30, 90))
    assert read() == whole(rows(0, 90))
    path.unlink()
    with pytest.raises(InputError, match="no such file"):
        read()


def test_a_log_that_was_corrected_is_read_afresh(tmp_path, whole):
    path = tmp_path / "log.csv"
    path.write_bytes(HEADER + rows(0, 300))
    (read := Reader(path))()
    path.write_bytes(HEADER + (corrected := rows(0, 300).replace(b".1,", b".25,")))
    assert read() == whole(corrected)


def test_a_correction_at_the_end_of_a_long_log_is_noticed(tmp_path, whole):
    path = tmp_path / "log.csv"
    path.write_bytes(HEADER + rows(0, 3_000))
    (read := Reader(path))()
    path.write_bytes(HEADER + (corrected := rows(0, 2_980) + rows(2_980, 3_001).replace(b".1,", b".2,")))
    assert read() == whole(corrected)


@pytest.mark.parametrize("day", [datetime(1970, 1, 1), datetime(2027, 3, 4)])
def test_rows_from_a_wrong_clock_hold_up_nothing_and_mending_them_loses_no_rotated_window(day, tmp_path, whole):
    path, wrong = tmp_path / "log.csv", rows(0, 10, start=day)
    path.write_bytes(HEADER + rows(0, 303))
    (read := Reader(path))()
    path.write_bytes(rows(303, 306) + wrong + rows(306, 354) + wrong)
    assert whole(rows(0, 354)).items() <= read().items()
    assert read.stop == whole.stop
    append(path, rows(354, 400))
    assert whole(rows(0, 400)).items() <= read().items()
    path.write_bytes(rows(303, 420))
    assert whole(rows(0, 420)).items() <= read().items()


def test_a_patterns_files_are_read_in_order_of_time_and_share_what_their_dates_show(tmp_path, whole):
    days = {name: datetime(2026, 3, day) for name, day in [("c", 4), ("a", 5), ("b", 13)]}
    read = Reader(tmp_path / "*.csv")
    for name in "abc":  # the oldest comes last
        (tmp_path / f"{name}.csv").write_bytes(HEADER + rows(0, 30, "%d/%m/%Y %H:%M:%S", days[name]))
        found = read()
    assert found == whole(b"".join(rows(0, 30, start=day) for day in days.values()))


def test_a_window_waits_for_a_sensor_that_is_due_but_not_for_a_dead_one(tmp_path):
    path = tmp_path / "log.csv"

    def log(seconds, sensors):
        append(
            path,
            "".join(f"2026-03-04 00:{s // 60:02}:{s % 60:02},{n},{s}.5\n" for s in seconds for n in sensors).encode(),
        )

    path.write_text("time,sensor,value\n")
    log(range(0, 50, 10), "ab")
    log([50, 60], "a")
    read = Reader(path)
    assert not read()
    log([50, 60], "b")
    assert len(read()) == 1
    log(range(70, 130, 10), "a")
    assert len(read()) == 2


def test_a_slow_sensor_that_is_overdue_holds_only_one_window_open(tmp_path):
    start, path = datetime(2026, 3, 4), tmp_path / "log.csv"
    rows = [(s, name) for s in range(0, 2_710, 10) for name in ("a", "b") if name == "a" or s in (0, 600, 1_200)]
    path.write_text("time,sensor,value\n" + "".join(f"{start + timedelta(seconds=s)},{n},{s % 7}.5\n" for s, n in rows))
    assert len(Reader(path)()) == 44


@pytest.mark.parametrize(
    ("key", "kind", "is_used"), [("on_time", None, True), ("quality", None, False), ("quality", "level", True)]
)
@pytest.mark.parametrize("rows", [range(20_000), range(6_300, 6_400)], ids=["sampled", "unsampled"])
def test_a_key_is_judged_alike_whether_or_not_the_sample_has_it(key, kind, is_used, rows, view):
    records = (
        {"ts": 1_772_352_000 + n, "temp": n * n % 7 + 0.5} | ({key: n * n % 11 + 0.5} if n in rows else {})
        for n in range(20_000)
    )
    found = view(map(json.dumps, records), 600, kind=kind and [f"{key}={kind}"])
    assert (key in found.names) == is_used
