import json

import numpy as np
import pandas as pd
import pytest

from treevote.errors import InputError
from treevote.files.cells.options import ReadOptions
from treevote.files.logs import readings
from treevote.files.logs.options import LogOptions
from treevote.files.logs.view import read_view
from treevote.protocol.job import Period

START = pd.Timestamp("2026-03-14")


def devices(column, names, *, stagger_s=0, stacked=False, loss=0.0, n_rows=61):
    """Device `n` reads about `10 * n`, once a minute."""
    rng = np.random.default_rng(0)
    rows = [(60 * row + stagger_s * n, name, 10 * n) for n, name in enumerate(names) for row in range(n_rows)]
    rows = [row for row in (rows if stacked else sorted(rows, key=lambda row: row[0])) if rng.random() >= loss]
    lines = (f"{START + pd.Timedelta(seconds=s)},{name},{rng.normal(level, 0.1):.2f}" for s, name, level in rows)
    return [f"time,{column},temp", *lines]


@pytest.mark.parametrize("names", [["attic", "hall", "shed"], ["17", "204", "91"]])
@pytest.mark.parametrize("column", ["device", "where"])
@pytest.mark.parametrize("how", [{}, {"stagger_s": 15}, {"stagger_s": 15, "loss": 0.2}, {"stacked": True}])
def test_sensors_are_found_by_their_own_clocks(names, column, how, view):
    features = view(devices(column, names, **how), 600)
    assert features.used == names
    np.testing.assert_allclose(np.nanmean(features.values[:, ::2], axis=0), [0, 10, 20], atol=0.1)
    public = [each.public_name for each in features.columns[::2]]
    assert public == (names if column == "device" else ["sensor 1", "sensor 2", "sensor 3"])


@pytest.mark.parametrize("seed", range(5))
def test_a_state_and_a_reading_of_few_values_are_no_sensors(seed, view):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"time": START + pd.to_timedelta(np.arange(400) // (1 + seed % 2 * 4), "min")})
    frame["mode"], frame["flicker"] = np.repeat(rng.choice(["heat", "idle"], 20), 20), rng.choice(["a", "b"], 400)
    frame["gear"], frame["cycle"], frame["temp"] = rng.integers(3, size=400), np.arange(400) % 3, rng.normal(size=400)
    assert view(frame.to_csv(index=False).splitlines(), 600).used == ["mode", "flicker", "gear", "cycle", "temp"]


def test_the_user_names_the_sensors_column_or_says_that_there_is_none(view):
    lines = devices("where", ["a", "b"])
    assert view(lines, 600, sensor_column="where").columns[0].public_name == "a"
    assert view(lines, 600, sensor_column="none").used == ["where", "temp"]
    with pytest.raises(InputError, match="--sensor-column whose names no column"):
        view(lines, 600, sensor_column="whose")


def test_a_thousand_sensors_are_read_and_more_are_refused(view):
    assert len(view(devices("id", range(1_000), n_rows=4), 120).used) == 1_000
    with pytest.raises(InputError, match="more than 1,000 sensors"):
        view(devices("sensor", [f"s{n}" for n in range(1_001)], n_rows=3), 120)


def test_a_sensor_keeps_the_columns_beside_its_value(view):
    rows = (f"{name},{START + pd.Timedelta(minutes=n)},{n % 7}.5,{n % 5}.5,W" for name in "ab" for n in range(30))
    assert view(["meter,date,reading,usage,unit", *rows], 600).used == ["a", "a usage", "b", "b usage"]


def test_rows_with_their_own_ids_stay_the_objects_unless_there_are_windows(view):
    rng = np.random.default_rng(0)
    for ids in ([f"p{n}" for n in range(240)], range(1, 241)):
        rows = (f"{i},2026-01-{1 + n // 8:02},{rng.normal():.2f},{'fm'[n % 2]}" for n, i in enumerate(ids))
        lines = ["id,visit_date,score,sex", *rows]
        assert (len(view(lines).ids), view(lines).names) == (240, ["score", "sex = f", "sex = m"])
        assert len(view(lines, 86_400).ids) == 29


def test_a_topics_texts_are_no_sensors_and_its_going_offline_ends_all_its_values(view):
    seconds = np.cumsum(np.random.default_rng(0).integers(30, 2_000, 40)).tolist()
    payloads = [json.dumps({"state": "ON", "action": "ab"[n % 2], "watts": n % 3 + 0.5}) for n in range(40)]
    payloads[30] = "unavailable"
    lines = [
        f"{START + pd.Timedelta(seconds=s):%Y-%m-%dT%H:%M:%SZ} z/plug {p}"
        for s, p in zip(seconds, payloads, strict=True)
    ]
    features = view(lines, 60)
    assert features.kinds == {"z/plug": "held", "action": "category", "watts": "held"}
    assert len(features.values) == seconds[-1] // 60 - seconds[0] // 60 - (seconds[31] // 60 - -(-seconds[30] // 60))


def test_sensors_that_keep_no_beat_are_found_but_a_state_that_is_written_on_change_is_none(view):
    rng = np.random.default_rng(0)
    times = START + pd.to_timedelta(np.cumsum(rng.integers(1, 60, 300)), "s")
    for codes, used in [(rng.integers(2, size=300), ["a", "b"]), (np.arange(300) % 2, ["what", "x"])]:
        rows = (f"{time},{'ab'[code]},{rng.normal(10 * code):.1f}" for time, code in zip(times, codes, strict=True))
        assert view(["time,what,x", *rows], 600).used == used


def test_two_columns_may_name_sensors_only_together(view):
    rows = (f"{START + pd.Timedelta(minutes=n)},{a},{b},{n % 7}.5" for n in range(30) for a in "xy" for b in "pq")
    assert view(["time,ort,art,wert", *rows], 600).used == ["x p", "x q", "y p", "y q"]


def test_the_visits_of_many_patients_are_rows_of_a_table(view):
    rows = (f"p{n},2026-01-0{day},{n * day % 7}.5" for n in range(30) for day in range(1, 6))
    assert view(["who,date,pulse", *rows], reading=ReadOptions(columns=["pulse"])).values.shape == (150, 1)


def test_a_sensor_with_hardly_any_rows_is_left_out_and_named(view):
    features = view([*devices("sensor", ["a", "b"]), f"{START},ab,7.5"], 600)
    assert features.used == ["a", "b"]
    assert 'left out sensor "ab"' in str(features.notes[0])


def test_passing_sensors_do_not_stop_a_log_that_was_learnt(view, tmp_path, monkeypatch):
    monkeypatch.setattr(readings, "MAX_SENSORS", 3)
    learnt = view(devices("sensor", ["y", "z"]), 600)
    (tmp_path / "log.csv").write_text("\n".join(devices("sensor", [*"abcd", "y", "z"])))
    later = read_view(tmp_path / "log.csv", ReadOptions(), LogOptions(timezone="UTC"), Period(600_000), learnt.recipe)
    np.testing.assert_allclose(later.values[:, ::2].mean(axis=0), [40, 50], atol=0.1)


def test_windows_ask_no_question_about_ids(view):
    rows = (f"{START + pd.Timedelta(minutes=n // 3)},job-{n * 7919 % 1_000}x,{n % 7}.5" for n in range(90))
    assert view(["time,what,temp", *rows], 600, ReadOptions(ids_leave=True)).used == ["temp"]
