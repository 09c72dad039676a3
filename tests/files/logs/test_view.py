import gzip
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from treevote.errors import InputError
from treevote.files.cells import reader
from treevote.files.cells.options import ReadOptions
from treevote.files.cells.typed import table_of
from treevote.files.logs.options import LogOptions
from treevote.files.logs.view import read_view
from treevote.protocol.job import Period

UTC = LogOptions(timezone="UTC")
TIMES = [datetime(2026, 3, 14, 8) + timedelta(seconds=10 * n) for n in range(61)]
FRAME = pd.DataFrame(np.random.default_rng(0).normal([20, 50], 1, (61, 2)).round(2), TIMES, ["temp", "rh"])
ROWS = list(FRAME.itertuples())
HEADER, LINES = "time,temp,rh", [f"{time},{temp},{rh}" for time, temp, rh in ROWS]


def assert_windows(features, frame=FRAME, names=("temp", "rh")):
    """Against pandas, without the last window, which is still open."""
    windows = frame.resample("1min")
    expected = np.stack([windows.mean(), windows.std(ddof=0)], axis=-1).reshape(-1, 2 * frame.shape[1])[:-1]
    assert features.used == list(names)
    assert features.ids.texts() == [f"2026-03-14T08:0{minute}:00Z" for minute in range(10)]
    np.testing.assert_allclose(features.values, expected)


LOGGERS = {
    "plain": [HEADER, *LINES],
    "newest first": [HEADER, *LINES[::-1]],
    "shuffled": [HEADER, *np.random.default_rng(0).permutation(LINES)],
    "windows": ["\ufefftime;temp;rh\r", *(line.replace(",", ";").replace(".", ",") + "\r" for line in LINES)],
    "spaces": ["time temp rh", *(line.replace(",", "   ") for line in LINES)],
    "remarks": ["# shed", f"# {HEADER}", *LINES[:9], "", "# restarted", *LINES[9:]],
    "counters": [
        "#,entry_id,time,temp,rh,uptime",
        *(f"{n + 9},{2 * n},{line},{10 * n}" for n, line in enumerate(LINES)),
    ],
    "clocks under other names": [
        f"{HEADER},sample_count,hour",
        *(f"{line},{10_000 * n + n % 3},8" for n, line in enumerate(LINES)),
    ],
    "units": [HEADER, *(f"{time},{temp} C,{rh}%" for time, temp, rh in ROWS)],
    "four header rows": [
        *('"TOA5","Shed","CR300","1"', '"TIMESTAMP","RECORD","temp","rh"', '"TS","RN","C","%"', '"","","Avg","Avg"'),
        *(f'"{time}",{n},{temp},{rh}' for n, (time, temp, rh) in enumerate(ROWS)),
    ],
    "title and events": [
        *('"Plot Title: shed"', f"Launched,{TIMES[0]}", f"{HEADER},Coupler,End"),
        *(f"{line},{'Logged' * (n == 0)}," for n, line in enumerate(LINES)),
    ],
    "one device": [f"device,{HEADER},status", *(f"pi,{line},ok" for line in LINES)],
    "blocks out of order": [HEADER, *LINES[40:], *LINES[:15], *LINES[15:40]],
    "a new header": [HEADER, *LINES[:25], "time,rh,temp", *(f"{time},{rh},{temp}" for time, temp, rh in ROWS[25:])],
}


@pytest.mark.parametrize("logger", LOGGERS)
def test_windows_hold_the_mean_and_spread_whatever_wrote_the_log(logger, view):
    assert_windows(view(LOGGERS[logger], 60))


@pytest.mark.parametrize("logger", LOGGERS)
def test_without_windows_each_time_is_an_object(logger, view):
    features = view(LOGGERS[logger])
    assert (features.ids.texts(), features.used) == (list(map(str, TIMES)), ["temp", "rh"])
    np.testing.assert_array_equal(features.values, FRAME)


def test_a_short_header_names_the_columns_that_it_spans(view):
    rows = (time.strftime(f"%Y\t%m\t%d\t%H\t%M\t%S\t{a}\t{b}\t") for time, a, b in ROWS)
    assert_windows(view(["Year\tMonth\tDay\tHour\tMinute\tSecond\tProbes", *rows], 60), names=["Probes 1", "Probes 2"])


def test_a_log_may_be_compressed_typed_or_in_memory(tmp_path, view):
    text = "\n".join([HEADER, *LINES, ""])
    assert_windows(view(gzip.compress(text.encode()), 60, name="log.csv.gz"))
    assert_windows(view(text.encode("utf-16"), 60))
    assert_windows(view(FRAME.rename_axis("time").to_parquet(), 60, name="log.parquet"))
    assert_windows(read_view(table_of(FRAME, Path("frame")), ReadOptions(), UTC, Period(60_000)))


BY_TIME = [(time, name, value) for time, *values in ROWS for name, value in zip(["temp", "rh"], values, strict=True)]
BY_SENSOR = sorted(BY_TIME, key=lambda row: row[1])


@pytest.mark.parametrize(
    ("lines", "names"),
    [
        (["time,sensor,value", *(f"{t},{name},{value}" for t, name, value in BY_TIME)], ["rh", "temp"]),
        (["time,what,level", *(f"{t},{name},{value}" for t, name, value in BY_TIME)], ["rh", "temp"]),
        (["time,sensor_id,value", *(f"{t},{len(name)},{value}" for t, name, value in BY_TIME)], ["2", "4"]),
        (["entity_id,state,last_changed", *(f"{name},{value},{t}Z" for t, name, value in BY_SENSOR)], ["rh", "temp"]),
        (
            [
                *("#group,false,false,false,false,true", "#datatype,string,long,dateTime:RFC3339,double,string"),
                ",result,table,_time,_value,_field",
                *(f",,{len(name)},{t}Z,{value},{name}" for t, name, value in BY_SENSOR),
            ],
            ["rh", "temp"],
        ),
    ],
)
def test_a_long_log_gives_a_feature_for_each_sensor(lines, names, view):
    assert_windows(view(lines, 60), FRAME[["rh", "temp"]], names)
    np.testing.assert_array_equal(view(lines).values, FRAME[["rh", "temp"]])


@pytest.mark.parametrize(
    "failure", ["---", "unavailable", "nan", "-999", "-999.00", "-127", "9999", "ERR", "inf", "<0.5"]
)
def test_a_failed_reading_is_an_empty_cell(failure, view):
    lines, frame = [HEADER, *LINES], FRAME.copy()
    for row in (0, 20):
        lines[row + 1], frame.iloc[row, 0] = f"{TIMES[row]},{failure},{FRAME.rh.iloc[row]}", np.nan
    features = view(lines, 60)
    assert_windows(features, frame)
    assert "2 rows with a failed reading (first on line 2)" in str(features.notes[-1])


def test_a_number_that_is_a_sentinel_elsewhere_is_kept_among_its_like(view):
    lines = ["time,hpa", *(f"{time},{value}" for time, value in zip(TIMES, [1000.2, 999.9, -999], strict=False))]
    np.testing.assert_array_equal(view(lines).values.ravel(), [1000.2, 999.9, np.nan])
    np.testing.assert_array_equal(
        view(lines, reading=ReadOptions(missing=["1000.20"])).values.ravel(), [np.nan, 999.9, -999]
    )


@pytest.mark.parametrize(
    ("damaged", "words"),
    [
        ([f"{TIMES[30]},2"], "1 torn line (line 32)"),
        ([f"{TIMES[30]},2{LINES[30]}"], "1 torn line (line 32)"),
        ([f'{TIMES[30]},"2'], "1 torn line (line 32)"),
        (["\0" * 300], "1 line with NULs (line 32)"),
        (["soon,1.5,2.5"], "1 row without a readable time (line 32)"),
        *(
            (
                [f"{day} 00:00:07,99.5,99.5"] * 10,
                f"1 step back of the clock (line {line}) and 10 rows dated far from the rest",
            )
            for day, line in [("1970-01-01", 32), ("2026-02-14", 32), ("2026-04-14", 42), ("2199-01-01", 42)]
        ),
    ],
)
def test_damage_costs_only_its_own_rows_and_is_counted(damaged, words, view):
    features = view([HEADER, *LINES[:30], *damaged, *LINES[30:]], 60)
    assert_windows(features)
    assert f"it has {words}. " in str(features.notes[-1])


def test_the_row_after_a_power_cuts_nuls_is_read(view):
    assert_windows(view([HEADER, *LINES[:30], "2026-03-14 08:0" + "\0" * 99 + LINES[30], *LINES[31:]], 60))


@pytest.mark.parametrize(("day", "n_rows"), [("2099-01-01", 1), ("1970-01-01", 200), ("2000-01-01", 10)])
def test_first_or_last_rows_from_a_wrong_clock_cost_only_themselves(day, n_rows, view):
    wrong = [f"{day} 00:00:00,99.5,99.5"] * n_rows
    assert_windows(view([HEADER, *wrong, *LINES], 60))
    assert_windows(view([HEADER, *LINES, *wrong], 60))


def test_a_short_session_weeks_before_the_rest_is_no_stray(view):
    assert view([HEADER, "2026-02-14 00:00:00,21.5,50.5", *LINES], 60).ids.at(0) == "2026-02-14T00:00:00Z"


def test_a_last_line_with_no_end_is_read(view):
    assert_windows(view("\n".join([HEADER, *LINES]).encode(), 60))


def test_a_column_that_begins_far_down_the_file_is_read(view, monkeypatch):
    monkeypatch.setattr(reader, "_SEARCHED_BLOCKS", 0)
    monkeypatch.setattr(reader, "_PROBES", 1)
    rows = [f"{TIMES[0] + timedelta(seconds=n)},{n % 7}.5" for n in range(6_000)]
    features = view(["time,a", *rows[:5_400], "time,a,b", *(f"{row},2.5" for row in rows[5_400:])], 60)
    assert np.nansum(features.values[:, features.names.index("b")]) == 9 * 2.5


def test_a_log_that_is_mostly_unreadable_is_refused(view):
    with pytest.raises(InputError, match="400 of its 461 rows cannot be read"):
        view([HEADER, *LINES, *(f"{TIMES[-1]},E{n % 2},E" for n in range(400))], 60)


def test_a_window_with_no_rows_is_no_object(view):
    features = view([HEADER, *LINES[:6], *(f"{time},," for time in TIMES[6:12]), *LINES[18:25]], 60)
    assert features.ids.texts() == ["2026-03-14T08:00:00Z", "2026-03-14T08:03:00Z"]


def test_only_windows_wholly_within_the_period_count(tmp_path, view):
    start_ms = pd.Timestamp(TIMES[0]).value // 10**6
    view([HEADER, *LINES])
    features = read_view(tmp_path / "log.csv", ReadOptions(), UTC, Period(60_000, start_ms + 1, start_ms + 239_999))
    assert features.ids.texts() == ["2026-03-14T08:01:00Z", "2026-03-14T08:02:00Z"]
    also = Period(
        60_000, start_ms + 480_000, None, ((start_ms, start_ms + 60_000), (start_ms + 420_000, start_ms + 540_000))
    )
    assert [each[15] for each in read_view(tmp_path / "log.csv", ReadOptions(), UTC, also).ids.texts()] == [*"0789"]
    with pytest.raises(InputError, match="within --since and --until"):
        read_view(tmp_path / "log.csv", ReadOptions(), UTC, Period(60_000, None, start_ms))


def test_a_small_spread_on_a_large_value_is_exact(view):
    features = view(["time,joules", *(f"{time},{10**12 + n % 2}" for n, time in enumerate(TIMES))], 60)
    assert features.values.tolist() == [[10**12 + 0.5, 0.5]] * 10


def test_a_table_with_ids_of_its_own_keeps_them_and_loses_its_time(view):
    features = view(["visit,patient,x", *(f"{time},p{n:02},{n % 5}.5" for n, time in enumerate(TIMES))])
    assert (features.id_name, features.used) == ("patient", ["x"])


def test_a_minimum_is_no_minute(view):
    assert view(["time,min,max", *LINES], 60).used == ["min", "max"]


@pytest.mark.parametrize(("mark", "cell"), [("99", "99"), ("99", "99,0"), ("-99,9", "-99,90"), ("-99.9", "-99,9")])
@pytest.mark.parametrize("kind", ["level", "category"])
@pytest.mark.parametrize("is_log", [False, True])
def test_a_mark_for_missing_means_the_same_in_tables_and_logs(mark, cell, kind, is_log, view):
    cells = ["1,5", "2,5", cell, "1,5", "2,5", "1,5"]
    lines = ["time;q", *(f"2026-03-14 08:0{n};{each}" for n, each in enumerate(cells))]
    found = view(lines, None, ReadOptions(missing=[mark]), kind=[f"q={kind}"], time_column=None if is_log else "none")
    assert found.values.shape[1] == (2 if kind == "category" else 1)
    assert np.isnan(found.values).all(axis=1).tolist() == [each == cell for each in cells]
