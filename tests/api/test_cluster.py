import numpy as np
import pandas as pd
import pytest

import treevote
from benchmarks.one_table import separated_blobs
from treevote.files.cells.typed import column_of

pytestmark = pytest.mark.slow

POINTS, TRUTH = separated_blobs(np.random.default_rng(0), np.array([50, 40, 30]), 4)
HALVES = [POINTS, POINTS[:, ::-1] + np.random.default_rng(1).normal(0, 0.3, POINTS.shape)]


def frame(values, ids):
    return pd.DataFrame(values, pd.Index(ids, name="id"), list("wxyz"))


@pytest.mark.parametrize("views", [POINTS, POINTS.tolist(), pd.DataFrame(POINTS), HALVES, dict(enumerate(HALVES))])
def test_one_table_or_several_give_the_blobs_and_predict_them(views):
    result = treevote.cluster(views, 3)
    assert result.labels.tolist() == result.predict(views).tolist() == TRUTH.tolist()
    assert result.structure
    assert result.stability == {0: 1, 1: 1, 2: 1}


def test_tables_are_joined_by_id_and_rows_keep_the_users_order():
    ids = [f"s{row}" for row in range(120)]
    views = {"a": frame(HALVES[0], ids)[:9:-1], "b": frame(HALVES[1], ids)[:100]}
    result = treevote.cluster(views, 3)
    assert list(result.ids) == ids[:9:-1] + ids[:10]
    assert result.labels.tolist() == np.r_[TRUTH[:9:-1], TRUTH[:10]].tolist()
    assert set(result.agreement) == {"a", "b"}
    assert result.predict({"b": frame(HALVES[1], ids).iloc[[119, 0, 60], ::-1]}).tolist() == [2, 0, 1]


def test_predict_gives_no_cluster_to_an_unfamiliar_or_an_empty_row():
    new = np.array([POINTS[0], POINTS[0] + 100, np.full(4, np.nan)])
    assert treevote.cluster(POINTS, 3).predict(new).tolist() == [0, -1, -1]


def test_logs_at_their_own_rates_give_windows_in_order_of_time():
    random, logs = np.random.default_rng(0), []
    for step_s in (5, 12):
        seconds = np.arange(0, 3_601, step_s)
        times = pd.Timestamp("2026-03-01", tz="UTC") + pd.to_timedelta(seconds, "s")
        logs.append(
            pd.DataFrame({"time": times, "temp": 20 + 5 * (seconds >= 2_400) + random.normal(0, 0.1, len(times))})
        )
    result = treevote.cluster(logs, 2, window="1min")
    assert result.ids[:2] == ["2026-03-01T00:00:00Z", "2026-03-01T00:01:00Z"]
    assert result.labels.tolist() == result.predict(logs).tolist() == [0] * 40 + [1] * 20


def test_a_view_that_cannot_be_clustered_abstains():
    result = treevote.cluster([*HALVES, np.ones((120, 2))], 3, weights=[1, 2, 1])
    assert result.labels.tolist() == TRUTH.tolist()
    assert any("View 2 does not vote" in note for note in result.notes)


@pytest.mark.parametrize(
    ("views", "options", "cause"),
    [
        ([], {}, "no views"),
        ([POINTS, POINTS[1:]], {}, "119 and 120 rows"),
        ([POINTS, frame(POINTS, [f"s{row}" for row in range(120)])], {}, "Some views have ids"),
        ([["a", "b"], ["c", "d"]], {}, "table of numbers"),
        (POINTS, {"window": "5min"}, "needs times"),
        (POINTS, {"window": 5}, "with its unit"),
        (POINTS, {"examples": 5}, "must be a vector"),
        (POINTS, {"k": 121}, "too few for 121"),
        (POINTS, {"k": 0}, "k must be from 1"),
        (POINTS, {"algorithm": "dbscan"}, "no algorithm"),
    ],
)
def test_what_cannot_be_clustered_is_refused(views, options, cause):
    with pytest.raises(treevote.InputError, match=cause):
        treevote.cluster(views, **options)


def test_predict_refuses_other_views_and_columns():
    result = treevote.cluster({"a": HALVES[0], "b": pd.DataFrame(HALVES[1], columns=list("wxyz"))}, 3)
    for views, cause in [
        (POINTS, "learnt on 2 views"),
        ({"c": POINTS}, "no view 'c'"),
        ({"a": POINTS[:, 1:]}, "learnt with 4 columns"),
        ({"b": pd.DataFrame(POINTS, columns=list("vxyz"))}, 'column "w"'),
    ]:
        with pytest.raises(treevote.InputError, match=cause):
            result.predict(views)


def room(hours, seed=0):
    """A row every 20 s, of a room that is lit in every third hour."""
    seconds = np.arange(3_600 * hours.start, 3_600 * hours.stop + 1, 20)
    times = pd.Timestamp("2026-03-01", tz="UTC") + pd.to_timedelta(seconds, "s")
    noise = np.random.default_rng(seed).normal(0, 3, len(times))
    return pd.DataFrame({"time": times, "lux": 50 + 300 * (seconds // 3_600 % 3 == 2) + noise})


def test_new_windows_come_with_ids_and_no_data_is_not_unfamiliar():
    result = treevote.cluster(room(range(24)), 2, window="10min")
    later = room(range(24, 30), seed=1).set_index("time")
    later.loc["2026-03-02 01:00":"2026-03-02 01:19:59", "lux"] += np.linspace(3_000, 3_100, 60)
    later = later.drop(later.loc["2026-03-02 03:00":"2026-03-02 03:29:59"].index).reset_index()
    found = result.label(later).to_frame()
    assert (result.window, len(found), found.index[0]) == ("10min", 36, "2026-03-02T00:00:00Z")
    assert np.flatnonzero(found["unfamiliar"]).tolist() == [6, 7]
    assert np.flatnonzero(found["no_data"]).tolist() == [18, 19, 20]
    expected = np.repeat([0, 0, 1, 0, 0, 1], 6)
    expected[[6, 7, 18, 19, 20]] = -1
    assert found["cluster"].tolist() == expected.tolist()
    assert (found["confidence"].isna() == (expected < 0)).all()
    assert result.sentences[1].startswith("High lux")


@pytest.mark.parametrize("form", ["vector", "mapping", "series"])
def test_examples_name_the_clusters_of_a_table(form):
    ids = [f"s{119 - row}" for row in range(120)]
    known = {ids[row]: "abc"[TRUTH[row]] for row in (119, 0, 1, 60, 61, 118)}
    examples = {"vector": list(map(known.get, ids)), "mapping": known, "series": pd.Series(known)}[form]
    result = treevote.cluster([frame(half, ids) for half in HALVES], examples=examples)
    assert result.to_frame()["name"].tolist() == ["abc"[each] for each in TRUTH]


def test_the_options_for_reading_are_keywords_and_errors_name_them_so():
    table = frame(POINTS, [f"s{row}" for row in range(120)]).assign(noise=np.arange(120) % 7 * 1e3)
    assert treevote.cluster(table, 3, columns=list("wxyz")).labels.tolist() == TRUTH.tolist()
    with pytest.raises(treevote.InputError, match="time_column=") as refusal:
        treevote.cluster(table, window="5min")
    assert "--" not in str(refusal.value)


@pytest.mark.parametrize("form", ["stretches", "series", "frame"])
def test_examples_name_the_states_of_a_log(form):
    log = room(range(24))
    known = pd.Series(np.where(log["lux"] > 200, "lit", "dark"), log["time"], name="class")[:1_000]
    examples = {
        "stretches": [("2026-03-01T02:00Z", "2026-03-01T03:00Z", "lit"), (log["time"][0], log["time"][180], "dark")],
        "series": known,
        "frame": known.reset_index(),
    }[form]
    result = treevote.cluster(log, window="10min", examples=examples)
    assert result.to_frame()["name"].tolist() == np.repeat(["dark", "dark", "lit"] * 8, 6).tolist()


def test_rows_at_a_rate_get_the_window_and_the_states_of_the_same_rows_with_times():
    steps = np.arange(6_000)
    wave = np.sin(steps / (1 + steps // 1_500 % 2)) + np.random.default_rng(0).normal(0, 0.1, len(steps))
    timed = pd.DataFrame({"time": pd.Timestamp("2026-03-01", tz="UTC") + pd.to_timedelta(20 * steps, "ms"), "x": wave})
    by_rate, by_time = treevote.cluster(wave[:, None], window="auto", rate=50), treevote.cluster(timed, window="auto")
    assert (by_rate.window, by_rate.k) == (by_time.window, 2)
    assert by_rate.labels.tolist() == by_time.labels.tolist()


@pytest.mark.parametrize("spec", ["guess", "{path}:guess"])
def test_a_column_of_examples_is_no_feature(spec, tmp_path):
    table = frame(POINTS, [f"s{row}" for row in range(120)])
    table.assign(guess=np.array(["p", "q", "r"])[TRUTH]).to_csv(path := tmp_path / "a.csv")
    result = treevote.cluster(path, examples=spec.format(path=path))
    assert sorted(result.names.values()) == ["p", "q", "r"]
    assert result.predict(table).tolist() == result.labels.tolist()


@pytest.mark.parametrize(
    ("names", "mark", "missing"), [("abc", "NA", None), ("abc", "N/A", None), ([4, 5, 6], -2, None), ("abc", "?", "?")]
)
def test_unknown_examples_are_marked_as_in_a_label_file(names, mark, missing, tmp_path):
    examples = [mark if row % 2 else names[state] for row, state in enumerate(TRUTH)]
    pd.Series(examples, name="class").to_csv(tmp_path / "known.csv", index=False)
    for given in (examples, tmp_path / "known.csv"):
        result = treevote.cluster(POINTS, examples=given, missing=missing)
        assert sorted(result.names.values()) == list(map(str, names))


@pytest.mark.parametrize("zone", [None, "UTC", "Europe/Berlin", "America/St_Johns"])
@pytest.mark.parametrize("step", ["20min", "1200250ms", "1200000000001ns"])
def test_a_frames_times_are_read_as_pandas_writes_them(step, zone):
    times = pd.date_range("2026-10-24 20:00", periods=600, freq=step, tz=zone)
    for values in (times, pd.Series(times)):
        assert column_of(1, values).cells.to_pylist() == list(map(str, times))
