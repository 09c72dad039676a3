import gzip
import pickle
from datetime import datetime, timedelta

import numpy as np
import pytest

from treevote.errors import InputError
from treevote.files.cells.options import ReadOptions
from treevote.files.logs import follow
from treevote.files.logs.cursor import History
from treevote.files.logs.options import LogOptions

START, HEADER, BERLIN = datetime(2026, 10, 25, 1, 30), b"time,a,b\n", LogOptions(timezone="Europe/Berlin")


def rows(first, stop, format="%Y-%m-%d %H:%M:%S", start=datetime(2026, 3, 4)):
    lines = (f"{start + timedelta(seconds=10 * n):{format}},{n * 7 % 11}.1,{n % 5}.3\n" for n in range(first, stop))
    return "".join(lines).encode()


def append(path, data):
    with path.open("ab") as file:
        file.write(data)


class Reader:
    def __init__(self, path):
        self.path, self.history = path, History(60_000)

    def __call__(self):
        """The closed windows, as bytes to compare to the last bit."""
        while True:
            cursor = pickle.loads(pickle.dumps(self.history.cursor))
            self.history.extend(progress := follow.advance(self.path, ReadOptions(), BERLIN, cursor))
            if progress.is_done:
                numbers, values, _ = self.history.windows(0, progress.cursor.stop)
                return dict(zip(numbers.tolist(), map(bytes, values), strict=True))


@pytest.fixture
def whole(tmp_path):
    def read(data):
        (tmp_path / "whole").write_bytes(HEADER + data)
        return Reader(tmp_path / "whole")()

    return read


def rough_log(rng, is_long):
    """Through autumn's repeated hour, with outages, failed readings, torn lines and a clock that jumps about."""
    lines, seconds = [b"time,sensor,value\n" if is_long else HEADER], 0
    for n in range(700):
        seconds += 1_200 if n % 150 == 149 else 10
        moment = START + timedelta(seconds=seconds - 3_600 * (seconds >= 5_400))
        if n > 20:
            moment += timedelta(days=int(rng.choice([0, 400, -400], p=[0.98, 0.01, 0.01])))
        a, b = (rng.choice([f"{rng.normal(20):.3f}", "---", "9999", ""], p=[0.94, 0.02, 0.02, 0.02]) for _ in "ab")
        line = f"{moment},a,{a}\n{moment},b,{b}\n" if is_long else f"{moment},{a},{b}\n"
        lines.append(line.encode()[: 15 if n > 20 and rng.random() < 0.01 else None])
    return b"".join(lines)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_a_closed_window_is_the_same_however_the_reading_is_cut_up(seed, tmp_path):
    rng = np.random.default_rng(seed)
    data, path = rough_log(rng, is_long=seed % 2), tmp_path / "log.csv"
    path.write_bytes(data)
    expected, read = Reader(path)(), Reader(path)
    assert len(expected) > 100
    for size_bytes in np.unique([*rng.integers(400, len(data), 60), len(data)]):
        path.write_bytes(data[:size_bytes])
        found = read()
        assert found == {number: figures for number, figures in expected.items() if number < read.history.cursor.stop}
    assert found == expected


def test_blocks_and_pauses_change_nothing(whole, monkeypatch):
    expected = whole(rows(0, 400))
    monkeypatch.setattr(follow, "_BLOCK_BYTES", 500)
    monkeypatch.setattr(follow, "_BYTES_AT_A_GO", 3_000)
    assert whole(rows(0, 400)) == expected


def test_only_the_new_part_is_parsed(tmp_path, monkeypatch):
    path, parsed = tmp_path / "log.csv", []
    path.write_bytes(HEADER + rows(0, 300))
    (read := Reader(path))()
    cells_in = follow.cells_in
    monkeypatch.setattr(follow, "cells_in", lambda data, *more: parsed.append(data) or cells_in(data, *more))
    append(path, rows(300, 310)[:-4])
    read()
    assert parsed == [rows(300, 309)]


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


def written_again(path):
    path.with_name("new").write_bytes(HEADER + rows(0, 400))
    path.with_name("new").replace(path)


@pytest.mark.parametrize("name", ["log.csv", "log.csv*"])
@pytest.mark.parametrize("rotate", [renamed, copied_and_cut, cut_under_its_logger, compressed, written_again])
def test_rotation_loses_no_row_and_counts_none_twice(rotate, name, tmp_path, whole):
    path, read = tmp_path / "log.csv", Reader(tmp_path / name)
    path.write_bytes(HEADER + rows(0, 300))
    read()
    rotate(path)
    assert read() == whole(rows(0, 400))
    append(path, rows(400, 420))
    assert read() == whole(rows(0, 420))
    assert not read.history.cursor.damage.found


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
