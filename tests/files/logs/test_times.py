import re
import time
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from treevote.errors import InputError
from treevote.files.logs.options import LogOptions, moment_ms_of, window_ms_of
from treevote.phrases import length_text

START = datetime(2026, 3, 14, 11, 58, tzinfo=UTC)
TIMES = [START + timedelta(seconds=20 * n) for n in range(13)]
MINUTES = ["2026-03-14T11:58:00Z", "2026-03-14T11:59:00Z", "2026-03-14T12:00:00Z", "2026-03-14T12:01:00Z"]


def written(header, spell, times=TIMES):
    spell = spell if callable(spell) else lambda moment, format=spell: moment.strftime(format)
    return [f"{header},temp", *(f"{spell(moment)},{n}.5" for n, moment in enumerate(times))]


def assert_minutes(features):
    assert features.ids.texts() == MINUTES
    assert features.names == ["temp", "temp (spread)"]
    np.testing.assert_allclose(features.values, [[mean, np.std([0, 1, 2])] for mean in (1.5, 4.5, 7.5, 10.5)])


@pytest.mark.parametrize(
    ("header", "spell"),
    [
        *(("when", f"%Y-%m-%d{clock}") for clock in ("T%H:%M:%S", " %H:%M:%S.%f", "T%H:%M:%SZ", " %H:%M:%S UTC")),
        ("when", lambda moment: moment.astimezone(ZoneInfo("Asia/Kolkata")).isoformat()),
        ("when", lambda moment: moment.astimezone(ZoneInfo("America/Lima")).strftime("%Y/%m/%d %H:%M:%S %z")),
        ('"Date Time, GMT+01:00"', lambda moment: (moment + timedelta(hours=1)).strftime("%m/%d/%y %I:%M:%S %p")),
        *(("when", each) for each in ("%d.%m.%Y %H:%M:%S", "%d/%m/%Y %H:%M:%S", "%d-%b-%Y %H:%M:%S", "%Y%m%dT%H%M%S")),
        *(("when", each) for each in ('"%Y-%m-%d %H:%M:%S,250"', "%a %b %d %H:%M:%S UTC %Y", "[%Y-%m-%d %H:%M:%S]")),
        ("uptime,UTCDateTime", lambda moment: f"{(moment - START).seconds},{moment:%Y/%m/%dT%H:%M:%S}z"),
        ("local,utc", lambda moment: f"{moment + timedelta(hours=2):%Y-%m-%d %H:%M:%S},{moment.isoformat()}"),
        ("stamp.sec,stamp.nanosec", lambda moment: f"{moment.timestamp():.0f},{moment.second * 12_345_678}"),
        ("timestamp", "%Y%m%d%H%M%S"),
        ("timestamp", lambda moment: f"{moment.timestamp() / 86_400 + 25_569:.6f}"),
        ("date,time", "%Y-%m-%d,%H:%M:%S"),
        ("Uhrzeit,Datum", "%H:%M:%S,%d.%m.%y"),
        ("date,time", "%Y%m%d,%H:%M:%S"),
        ("Year,Month,Day,Hour,Minute,Second", "%Y,%m,%d,%H,%M,%S"),
        *(
            ("ts", lambda moment, zeros=zeros: f"{moment.timestamp():.0f}{zeros}")
            for zeros in ("", ".25", "000", "0" * 6, "0" * 9)
        ),
        ("epoch,when", lambda moment: f"{moment.timestamp():.0f},{moment.isoformat()}"),
    ],
)
def test_the_time_is_found_however_it_is_spelt(header, spell, view):
    lines = written(header, spell)
    zone = {"timezone": None} if "GMT" in header else {}
    assert_minutes(view(lines, 60, **zone))
    # A row with no time sends its neighbours down the slower path, which must agree.
    lines.insert(5, re.sub(r"\d", "?", lines[5]).removesuffix("?.?") + "77.5")
    assert_minutes(view(lines, 60, **zone))
    assert view(lines).used == ["temp"]


@pytest.mark.parametrize(("header", "scale"), [("Time (s)", 1), ("t", 1), ("millis", 1_000), ("elapsed_ms", 1_000)])
def test_elapsed_time_counts_from_zero(header, scale, view):
    features = view(written(header, lambda moment: (moment - START).seconds * scale), 60)
    assert features.ids.texts() == [f"1970-01-01T00:0{minute}:00Z" for minute in range(4)]
    assert features.used == ["temp"]


def test_dates_that_could_be_either_way_round_stop_windows_and_the_advice_works(view):
    lines = written("when", "%d/%m/%Y %H:%M:%S", [moment.replace(day=4) for moment in TIMES])
    with pytest.raises(InputError, match="either way round") as caught:
        view(lines, 60)
    formats = re.findall(r"--time-format '(.+?)'", str(caught.value))
    assert [view(lines, 60, time_format=each).ids.at(0)[:10] for each in formats] == ["2026-03-04", "2026-04-03"]
    assert view(lines, 60, time_format="%d/%m/%Y %H:%M:%S").ids.at(0)[:10] == "2026-03-04"
    assert view(lines).ids.at(0) == "04/03/2026 11:58:00"


def test_a_header_may_say_which_is_the_month(view):
    lines = written("Time(MM/DD/YYYY h:mm:ss A)", "%m/%d/%Y %I:%M:%S %p", [moment.replace(day=4) for moment in TIMES])
    assert view(lines, 60).ids.at(0) == "2026-03-04T11:58:00Z"


def test_a_date_that_cannot_be_read_is_a_question_and_uptime_is_no_answer(view):
    lines = written("uptime,date", lambda moment: f"{(moment - START).seconds},{moment:%Y_%j_%d %H:%M:%S}")
    with pytest.raises(InputError, match='column "date" cannot be read'):
        view(lines, 60)
    assert_minutes(view(lines, 60, time_format="%Y_%j_%d %H:%M:%S"))


def test_a_zones_abbreviation_is_a_question(view):
    lines = written("Time (CDT)", lambda moment: f"{moment - timedelta(hours=5):%Y-%m-%d %H:%M:%S}")
    with pytest.raises(InputError, match="--timezone"):
        view(lines, 60, timezone=None)
    assert_minutes(view(lines, 60, timezone="America/Chicago"))


@pytest.mark.parametrize(("unit", "scale"), [("ms", 10**3), ("us", 10**6)])
def test_seconds_are_not_assumed_where_a_step_would_dwarf_the_window(unit, scale, view):
    lines = written("timestamp", lambda moment: (moment - START).seconds * scale)
    with pytest.raises(InputError, match=f"Pass --time-format {unit},"):
        view(lines, 60)
    assert view(lines, 60, time_format=unit).values[:, 0].tolist() == [1.5, 4.5, 7.5, 10.5]


@pytest.mark.parametrize(
    ("header", "spell", "options"),
    [
        ("time", lambda moment: f"{moment + timedelta(hours=12):%H:%M:%S}", {}),
        ("millis", lambda moment: (moment - START).seconds % 280 * 1_000, {}),
        ("other", lambda moment: "0.5", {"rate": 0.05, "kind": ["other=ignore"]}),
    ],
)
def test_a_clock_carries_on_past_midnight_or_a_restart_and_rows_may_have_none(header, spell, options, view):
    times = [START + timedelta(seconds=20 * n) for n in range(28)]
    features = view(written(header, spell, times), 60, **options)
    assert features.values[:, 0].tolist() == [1.5 + 3 * n for n in range(9)]


def test_campbells_averages_belong_to_the_interval_that_they_end(view):
    rows = (f"{moment + timedelta(seconds=20):%Y-%m-%d %H:%M:%S},{n},{n}.5" for n, moment in enumerate(TIMES))
    features = view(["TIMESTAMP,RECORD,Temp_Avg", *rows], 60)
    assert (features.ids.texts(), features.values[:, 0].tolist()) == (MINUTES, [1.5, 4.5, 7.5, 10.5])


def test_a_date_far_down_the_file_settles_which_is_the_month(view):
    times = [datetime(2026, 3, 1, tzinfo=UTC) + timedelta(minutes=n) for n in range(12 * 1_440 + 30)]
    assert view(written("when", "%d/%m/%Y %H:%M", times), 86_400).ids.at(1) == "2026-03-02T00:00:00Z"


def test_a_time_that_is_not_found_can_be_named(view):
    lines = written("stamp", "%S~%M~%H~%j~%Y")
    with pytest.raises(InputError, match="--time-column"):
        view(lines, 60)
    with pytest.raises(InputError, match="--time-format"):
        view(lines, 60, time_column="stamp")
    assert_minutes(view(lines, 60, time_column="stamp", time_format="%S~%M~%H~%j~%Y"))


@pytest.mark.parametrize("step_min", [10, 60])
@pytest.mark.parametrize("newest_first", [False, True])
def test_the_repeated_hour_of_autumn_is_not_folded_onto_itself(step_min, newest_first, view):
    times = [datetime(2026, 10, 24, 21, tzinfo=UTC) + timedelta(minutes=n) for n in range(0, 7 * 60 + 1, step_min)]
    header, *rows = written(
        "when", lambda moment: f"{moment.astimezone(ZoneInfo('Europe/Berlin')):%Y-%m-%d %H:%M}", times
    )
    lines = [header, *(rows[::-1] if newest_first else rows)]
    features = view(lines, 3_600, timezone="Europe/Berlin")
    assert features.ids.texts() == [f"{moment:%Y-%m-%dT%H}:00:00Z" for moment in times[: -1 : 60 // step_min]]
    np.testing.assert_allclose(features.values[:, 0], (np.arange(len(times) - 1) + 0.5).reshape(7, -1).mean(axis=1))
    assert len(view(lines, timezone="Europe/Berlin").ids) == len(times)


def test_a_time_without_a_zone_is_in_the_machines(view, monkeypatch):
    monkeypatch.setenv("TZ", "America/New_York")
    time.tzset()
    try:
        first = view(written("when", "%Y-%m-%d %H:%M:%S"), 60, timezone=None).ids.at(0)
    finally:
        monkeypatch.undo()
        time.tzset()
    assert first == "2026-03-14T15:58:00Z"


def test_lengths_times_and_ages():
    lengths = {"500ms": 500, "5s": 5_000, "5min": 300_000, "1h": 3_600_000, "1d": 86_400_000}
    assert {text: window_ms_of(text) for text in lengths} == lengths
    assert list(map(length_text, lengths.values())) == list(lengths)
    assert (
        moment_ms_of("1970-01-01T02:00", "--since", "+01:00")
        == moment_ms_of("1970-01-01T01:00Z", "--since")
        == 3_600_000
    )
    before_ms = time.time_ns() // 10**6
    assert before_ms <= moment_ms_of("30d", "--since") + 30 * 86_400_000 <= time.time_ns() // 10**6


@pytest.mark.parametrize(
    ("option", "call"),
    [
        *(("--window", lambda text=text: window_ms_of(text)) for text in ("5", "5m", "0s", "0.5ms", "-1h", "999d")),
        ("--since", lambda: moment_ms_of("yesterday", "--since")),
        ("--timezone", lambda: LogOptions(timezone="Mars/Olympus")),
        ("--time-format", lambda: LogOptions(time_format="dd/mm/yyyy")),
    ],
)
def test_a_bad_option_is_named(option, call):
    with pytest.raises(InputError, match=option):
        call()
