import numpy as np
import pandas as pd
import pytest

import treevote
from treevote.errors import InputError
from treevote.files.cells.options import ReadOptions
from treevote.files.logs import follow
from treevote.files.logs.options import LogOptions
from treevote.files.logs.view import read_view, read_views
from treevote.protocol.job import Period

START, UTC = pd.Timestamp("2026-03-14"), LogOptions(timezone="UTC")
START_MS = START.value // 10**6


def polled(step_s=60, **columns):
    n_rows = len(next(iter(columns.values())))
    times = START + pd.to_timedelta(np.arange(n_rows) * step_s, "s")
    return pd.DataFrame({"time": times, **columns}).to_csv(index=False).splitlines()


def noise(n_rows=121, seed=0):
    return np.random.default_rng(seed).normal(20, 0.3, n_rows).round(2)


def column(features, name):
    return features.values[:, features.names.index(name)]


def changes(seed, states, n_changes=60):
    """The seconds at which something changes, and what it changes to."""
    rng = np.random.default_rng(seed)
    seconds = np.r_[0, np.cumsum(rng.exponential(1_200, n_changes - 1).astype(int) + 1)]
    return pd.Series(np.take(states, np.cumsum(rng.integers(1, len(states), n_changes)), mode="wrap"), seconds)


def on_change(series, header="time,door"):
    return [header, *(f"{START + pd.Timedelta(seconds=s)},{value}" for s, value in series.items())]


def each_second(series):
    """Shape (n_windows, 300): the value in force at each second of the closed windows of five minutes."""
    return series.reindex(range(series.index[-1] // 300 * 300), method="ffill").to_numpy().reshape(-1, 300)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("states", [[0, 1], [17.5, 19.0, 21.25, 22.0]])
def test_a_value_that_is_written_on_change_is_held(seed, states, view):
    features = view(on_change(series := changes(seed, states)), 300)
    assert features.kinds == {"door": "held"}
    np.testing.assert_allclose(features.values[:, 0], each_second(series).mean(axis=1))


def test_texts_that_are_written_on_change_share_the_time(view):
    series = changes(0, ["heat", "idle", "off", "on"])
    features = view(on_change(series, "time,mode"), 300)
    for text in ("heat", "idle", "off", "on"):
        np.testing.assert_allclose(column(features, f"mode = {text}"), (each_second(series) == text).mean(axis=1))
    assert [each.public_name for each in features.columns] == [f"mode (category {n})" for n in range(1, 5)]


def test_a_heartbeat_does_not_hide_that_a_value_is_held(view):
    series = changes(1, [0, 1], 12)
    series.index *= 20
    beating = series.reindex(sorted({*series.index, *range(0, series.index[-1], 1_800)}), method="ffill")
    np.testing.assert_allclose(view(on_change(beating), 300).values[:, 0], each_second(series).mean(axis=1))


def test_a_polled_value_that_is_only_written_when_it_differs_is_held(view):
    rng = np.random.default_rng(0)
    watts = pd.Series(rng.integers(99, 103, 2_000) * (np.arange(2_000) // 200 % 2), np.arange(2_000) * 30)
    assert view(on_change(watts[watts.diff() != 0], "time,watts"), 300).kinds == {"watts": "held"}


@pytest.mark.parametrize("is_even", [True, False])
def test_a_polled_log_is_not_held_through_its_outages(is_even, view):
    rng = np.random.default_rng(0)
    steps = np.where(np.arange(600) % 100 == 99, 7_200, 60 if is_even else rng.integers(5, 90, 600))
    assert view(on_change(pd.Series(noise(600), np.cumsum(steps)), "time,temp"), 300).kinds == {}


def test_a_held_value_ends_when_it_is_unavailable(view):
    rows = [("00:00", "on"), ("00:20", "unavailable"), ("00:40", "off"), ("00:52", "on"), ("01:00", "off")]
    features = view(["entity_id,state,last_changed", *(f"a.b,{state},2026-03-14T{at}Z" for at, state in rows)], 600)
    assert [text[11:16] for text in features.ids.texts()] == ["00:00", "00:10", "00:40", "00:50"]
    assert features.values.ravel().tolist() == [1, 1, 0, 0.8]


def test_a_held_value_lasts_until_any_log_ends_but_not_through_a_far_longer_silence(tmp_path, view):
    series = changes(0, [0, 1])
    recipes = view(on_change(series), 300, name="door.csv").recipe, view(polled(x=noise()), 300).recipe
    end, longest = series.index[-1], np.diff(series.index).max()
    for until_s, expected_s in [(end + longest, end + longest), (end + 50 * longest, end + 4 * longest)]:
        view(on_change(pd.Series([1.5, 2.5], [0, until_s]), "time,x"))
        paths = [tmp_path / "door.csv", tmp_path / "log.csv"]
        door, _ = read_views([(p, ReadOptions(), r) for p, r in zip(paths, recipes, strict=True)], UTC, Period(300_000))
        assert len(door.values) == expected_s // 300
        assert door.values[-1, 0] == series.iloc[-1]


def test_a_meter_gives_its_rise_per_hour_through_a_reset_and_a_glitch(view):
    usage = np.repeat([1.0, 4.0, 2.0, 8.0], 50)
    reading = 1_843 + np.cumsum(usage) / 60
    reading[120:] -= reading[120]
    reading[32] = 0
    features = view(polled(reading=reading), 600)
    assert features.kinds == {"reading": "total"}
    np.testing.assert_allclose(features.values[:, 0], usage[:190:10])


@pytest.mark.parametrize(
    "columns",
    [{"temp": 20 + np.arange(99) / 7}, {"x": np.arange(99) % 5 / 2}, {"kwh": noise()}, {"x": [0.5] * 9 + [1.5] * 90}],
)
def test_a_warming_room_a_sawtooth_and_a_step_are_no_meters(columns, view):
    assert view(polled(**columns), 600).kinds == {}


def test_a_meter_that_mostly_rises_steadily_is_no_counter(view):
    assert view(polled(energy_wh=np.cumsum([100] * 95 + [300] * 6)), 300).values.ravel()[[1, -1]].tolist() == [
        6e3,
        18e3,
    ]


def test_a_direction_wraps_round(view):
    features = view(polled(windDir=[359, 1] * 10 + [89, 91] * 10 + [0]), 1_200)
    assert features.kinds == {"windDir": "angle"}
    np.testing.assert_allclose(features.values, [[0, 1], [1, 0]], atol=1e-3)
    assert view(polled(direction=noise() * 100), 600).kinds == view(polled(x=[359, 1, 7] * 10), 600).kinds == {}


def test_a_few_texts_are_categories_and_many_are_left_out(view):
    action = ["idle"] * 7 + ["heating"] * 11 + ["Heating.", " \uff48eating"] + ["idle"]
    features = view(polled(action=action, message=[f"job {n}x" for n in range(21)], temp=noise(21)), 600)
    assert features.used == ["action", "temp"]
    assert column(features, "action = heating").tolist() == [0.3, 1]


def test_a_devices_figures_about_itself_are_ignored_beside_a_measurement(view):
    features = view(polled(temp=noise(), rssi=noise(), mem=noise(), battery=noise(), battery_temp=noise()), 600)
    assert features.used == ["temp", "battery_temp"]
    assert 'ignored "rssi", "mem" and "battery"' in str(features.notes[0])
    assert view(polled(rssi=noise(), snr=noise()), 600).used == ["rssi", "snr"]
    assert view(polled(cpu=noise(), mem=noise()), 600).used == ["cpu", "mem"]


@pytest.mark.parametrize("code", [85, -40.0, 7999, 655.35])
@pytest.mark.parametrize("every", [7, 40])
def test_a_repeated_far_value_is_a_failed_reading(code, every, view):
    clean = noise()
    clean[3::every] = np.nan
    features = view(polled(temp=np.nan_to_num(clean, nan=code)), 600)
    np.testing.assert_allclose(features.values[:, 0], np.nanmean(clean[:120].reshape(12, 10), axis=1))


@pytest.mark.parametrize(("rows", "value"), [(slice(40, 60), 2_000), (slice(3, None, 40), 0), (slice(3, 4), 85)])
def test_a_far_value_that_lasts_or_is_zero_or_comes_once_is_a_reading(rows, value, view):
    watts = noise()
    watts[rows] = value
    np.testing.assert_allclose(view(polled(w=watts), 600).values[:, 0], watts[:120].reshape(12, 10).mean(axis=1))


def test_a_units_prefix_is_scaled(view):
    assert view(polled(power=["500 W"] * 20 + ["2.2 kW"] * 11), 600).values[:, 0].tolist() == [500, 500, 2_200]


def test_the_user_overrules_a_kind(view):
    lines = polled(gear=[1, 2, 2, 3] * 30, rssi=noise(120), a1=noise(120), a2=noise(120), m=np.cumsum(noise(120)))
    features = view(lines, 600, kind=["gear=category", "a?=ignore", "rssi=level", "m=level", "typo=held"])
    assert (features.used, features.kinds["gear"], "m" in features.kinds) == (["gear", "rssi", "m"], "category", False)
    assert column(features, "gear = 2")[:2].mean() == 0.5
    assert '--kind "typo" matches no measurement' in str(features.notes[-1])
    with pytest.raises(InputError, match="level, held, total"):
        LogOptions(kind={"a": "meter"})


def test_a_recipe_comes_from_the_period_alone_and_is_not_decided_again(tmp_path, view):
    reading = np.r_[np.cumsum(noise(60)), noise(61) + 1_500]
    view(polled(x=reading, mode=["a", "b", "b"] * 20 + ["c"] * 61))
    path, until_ms = tmp_path / "log.csv", START_MS + 3_600_000
    learnt = read_view(path, ReadOptions(), UTC, Period(600_000, None, until_ms))
    assert learnt.names == ["x (per hour)", "mode = a", "mode = b"]
    assert read_view(path, ReadOptions(), UTC, Period(600_000)).names[0] == "x"
    again = read_view(path, ReadOptions(), UTC, Period(600_000), learnt.recipe)
    assert again.names == learnt.names
    np.testing.assert_array_equal(again.values[:6], learnt.values)


@pytest.mark.parametrize("seed", range(3))
def test_a_week_has_the_same_states_whether_it_is_polled_or_written_on_change(seed):
    rng, n_rows = np.random.default_rng(seed), 7 * 1_440
    state = np.repeat(np.cumsum(rng.integers(1, 3, 200)) % 3, rng.integers(40, 240, 200))[:n_rows]
    polled = pd.DataFrame(
        {
            "lamp": np.where(state == 1, "on", "off"),
            "heating": np.where(state == 2, "heat", "idle"),
            "temp": (19 + state + np.repeat(rng.normal(0, 0.2, n_rows // 20), 20)).round(1),
            "energy": np.cumsum(np.take([0, 0.01, 0.04], state)).round(2),
        },
        pd.date_range(START, periods=n_rows, freq="min", name="time"),
    )
    changed = polled.where(polled != polled.shift()).rename_axis(columns="sensor").stack().dropna()
    logs = polled.reset_index(), changed.astype(str).rename("value").reset_index()
    first, second = (treevote.cluster(log, k=3, window="5min", timezone="UTC").labels for log in logs)
    pairs = pd.crosstab(first[: len(second)], second)
    assert len(second) > 0.98 * len(first)
    assert pairs.max(axis=1).sum() >= 0.98 * len(second)
    assert pairs.idxmax(axis=1).nunique() == 3


def test_a_waveform_has_features_of_shape_unless_the_log_is_too_wide(view, monkeypatch):
    rows = np.arange(8_000)
    features = view(lines := polled(0.02, x=np.sin(rows / np.where(rows // 2_000 % 2, 1.3, 3.1)).round(3)), 1)
    words = features.values[:, [each.figure == "word" for each in features.columns]]
    is_fast = np.arange(len(words)) // 40 % 2 == 1
    assert abs(np.corrcoef(words[:, 0], is_fast)[0, 1]) > 0.9
    monkeypatch.setattr(follow, "MOST_SHAPED_COLUMNS", 0)
    assert view(lines, 1).names == ["x", "x (spread)"]
