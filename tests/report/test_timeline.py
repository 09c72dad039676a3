import time
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest

import treevote
from treevote.protocol.timeline import Timeline
from treevote.report.page import render_timeline
from treevote.report.timeline import draw_timeline
from treevote.views.decision import UNDECIDED, UNFAMILIAR

HOUR_MS = 3_600_000
MARCH_MS = int(datetime(2026, 3, 1, tzinfo=UTC).timestamp()) * 1000


def timeline_of(starts, states, length, names=None):
    ones = np.ones(len(starts), int)
    return Timeline(starts, length * ones, states, ones, ones, names or {})


@pytest.fixture
def in_berlin(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        yield
    time.tzset()


def test_hours_of_the_day_are_local_on_both_sides_of_a_change_of_clocks(in_berlin):
    starts = MARCH_MS + HOUR_MS * np.arange(60 * 24)
    # Nine in the morning is 08:00 UTC until 29 March, and 07:00 from then on.
    at_nine = np.arange(60 * 24) % 24 == np.where(np.arange(60 * 24) < 28 * 24, 8, 7)
    assert draw_timeline(timeline_of(starts, at_nine.astype(int), HOUR_MS)).lanes[1].hours == [0] * 9 + [1] + [0] * 14


def test_marks_are_local_midnights_on_both_sides_of_a_change_of_clocks(in_berlin):
    friday_ms, change_ms = MARCH_MS + 26 * 24 * HOUR_MS, MARCH_MS + (28 * 24 + 1) * HOUR_MS
    chart = draw_timeline(timeline_of(friday_ms + HOUR_MS * np.arange(5 * 24), np.zeros(5 * 24, int), HOUR_MS))
    assert chart.offsets == [(friday_ms, HOUR_MS), (change_ms, 2 * HOUR_MS)]
    hours = [((at_ms - friday_ms) / HOUR_MS, label) for at_ms, label in chart.marks]
    assert hours == [(23, "Sat 28"), (47, "Sun 29"), (70, "Mon 30"), (94, "Tue 31"), (118, "Wed 01")]


def test_a_chart_ends_with_its_last_window_though_its_last_column_is_not_full():
    chart = draw_timeline(timeline_of(MARCH_MS + 1000 * np.arange(961), np.zeros(961, int), 1000))
    assert (chart.stop_ms - chart.start_ms, chart.n_columns) == (961_000, 961 / 3)


def test_a_missing_window_is_a_gap_and_the_odd_states_come_last():
    chart = draw_timeline(
        timeline_of(MARCH_MS + 1000 * np.array([0, 1, 3, 4]), np.array([5, UNFAMILIAR, 5, UNDECIDED]), 1000)
    )
    assert [(lane.state, lane.share) for lane in chart.lanes] == [(5, 0.5), (UNFAMILIAR, 0.25), (UNDECIDED, 0.25)]
    assert chart.lanes[0].path == "M0 20H0V0H1V20H3V0H4V20H5V20z"


def test_elapsed_seconds_have_no_date_and_no_hours():
    chart = draw_timeline(timeline_of(HOUR_MS * np.arange(18), np.zeros(18, int), HOUR_MS))
    assert (chart.ticks, chart.lanes[0].hours) == (["0:00:00", "6:00:00", "12:00:00", "18:00:00"], [])


def test_a_year_makes_a_small_page_on_which_one_unfamiliar_window_shows():
    states = np.random.default_rng(0).integers(0, 6, 105_120)
    states[0] = UNFAMILIAR
    starts = MARCH_MS + 300_000 * np.arange(len(states))
    assert draw_timeline(timeline_of(starts, states, 300_000)).lanes[-1].path.startswith("M0 20H0V19H1V20")
    page = render_timeline(timeline_of(starts, states, 300_000, {0: "<b>x</b>"}))
    assert len(page) < 50_000
    assert "&lt;b&gt;x&lt;/b&gt;" in page


def test_an_empty_timeline_says_so():
    assert "None is stored" in render_timeline(timeline_of(np.array([], int), np.array([], int), 1000))


def test_states_that_share_a_name_share_a_lane():
    timeline = timeline_of(MARCH_MS + 1000 * np.arange(4), np.arange(4) % 3, 1000, {0: "busy", 2: "busy"})
    assert [(lane.state, lane.n_windows) for lane in draw_timeline(timeline).lanes] == [(0, 3), (1, 1)]


@pytest.mark.parametrize(("year", "first_tick"), [(1960, "1960-01-01"), (1979, "1979-01-01")])
def test_a_chart_of_early_years_has_dates_throughout(year, first_tick):
    starts = int(datetime(year, 1, 1, tzinfo=UTC).timestamp()) * 1000 + 24 * HOUR_MS * np.arange(900)
    chart = draw_timeline(timeline_of(starts, np.zeros(900, int), 24 * HOUR_MS), UTC)
    assert (chart.is_elapsed, chart.zone_name, chart.ticks[0]) == (False, "UTC", first_tick)


@pytest.mark.parametrize(("zone", "name"), [("Asia/Seoul", "Asia/Seoul"), (None, "CET/CEST")])
def test_a_reports_sentence_and_chart_give_the_same_hours(in_berlin, tmp_path, zone, name):
    times = pd.date_range("2026-03-26", "2026-04-02", freq="5min", tz=zone or "Europe/Berlin")
    lux = 300 * ((times.hour >= 9) & (times.hour < 17)) + np.random.default_rng(0).normal(50, 3, len(times))
    log = pd.DataFrame({"time": times.tz_convert("UTC"), "lux": lux})
    result = treevote.cluster(log, 2, window="30min", timezone=zone)
    result.report(tmp_path / "run.html")
    page = (tmp_path / "run.html").read_text()
    assert f"Usually 09:00 to 17:00 {name}," in result.sentences[1]
    assert result.sentences[1] in page
    assert f"windows, in {name}" in page
    assert "2026-03-26 00:00" in page
