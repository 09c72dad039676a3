from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from treevote.coordinator.topology.plan import Topology
from treevote.files.output import write_labels
from treevote.local.fleet import run_local
from treevote.node.sources.feature_file import FeatureFile
from treevote.protocol.job import Options, Period

pytestmark = pytest.mark.slow


@pytest.fixture
def views(tmp_path, classes):
    """Three tables that each blur the classes. The first also names them."""
    random = np.random.default_rng(0)
    for name in "abc":
        table = pd.DataFrame(5 * np.eye(3)[classes] + random.standard_normal((120, 3)), classes.index, list("xyz"))
        (table.assign(kind=classes.map(dict(enumerate("pqr")))) if name == "a" else table).to_csv(
            tmp_path / f"{name}.csv"
        )
    return ["a.csv", "b.csv", "c.csv"]


@pytest.fixture
def logs(tmp_path):
    """Loggers at their own rates, which start apart, in a room whose states overlap."""
    random = np.random.default_rng(0)
    for name, start_s, step_s in [("a", 0, 7), ("b", 600, 11), ("c", 3, 20)]:
        seconds = np.arange(start_s, 7_200, step_s)
        readings = (seconds // 900 % 3)[:, None] * random.random(2) + random.standard_normal((len(seconds), 2))
        times = pd.Index(pd.Timestamp("2026-03-01", tz="UTC") + pd.to_timedelta(seconds, "s"), name="time")
        pd.DataFrame(readings, times, ["temp", "light"]).to_csv(tmp_path / f"{name}.csv")
    return ["a.csv", "b.csv", "c.csv"]


def test_views_are_clustered_described_and_scored_against_a_column(treevote, views, classes):
    found = treevote("cluster", *views, "--truth", "kind", "--out", "out.csv", "--certify", "--json").json
    assert (found["k"], found["structure"], found["truth"]["error"]) == (3, True, 0)
    assert found["views"] == [{"name": name, "ids": "id", "features": list("xyz")} for name in "abc"]
    assert found["certificate"]["objective"] == found["objective"]
    assert list(pd.read_csv("out.csv", index_col="id")["cluster"].items()) == list(classes.items())


@pytest.mark.parametrize("command", ["local", "simulate"])
def test_a_fleet_on_this_machine_writes_the_same_file(treevote, views, command):
    options = [*views, "--columns", "x,y", "--k", 4, "--seed", 3]
    treevote("cluster", *options, "--out", "one.csv")
    sizes = treevote(command, "--features", *options, "--topology", "chain", "--out", "fleet.csv", "--json").json[
        "bytes"
    ]
    assert Path("fleet.csv").read_text() == Path("one.csv").read_text()
    assert sizes["busiest_link"] < sizes["busiest_node"] < sizes["total"]


def test_nodes_that_read_their_own_logs_agree_with_cluster(treevote, logs, tmp_path):
    treevote("cluster", *logs, "--window", "1min", "--k", 3, "--out", "one.csv")
    sources = {name[0]: FeatureFile(tmp_path / name) for name in logs}
    write_labels(
        Path("fleet.csv"), run_local(sources, Options(k=3, period=Period(60_000)), Topology(), lambda news: None), None
    )
    assert Path("fleet.csv").read_text() == Path("one.csv").read_text()
    assert Path("one.csv").read_text().splitlines()[1].startswith("2026-03-01T00:00:00Z,")


def test_simulate_counts_live_bytes_only_with_windows(treevote, logs):
    def life(*arguments):
        return treevote("simulate", *arguments, "--json").json["radio"]["life"]

    synthetic = ["--synthetic", "--objects", 200, "--nodes", 3]
    hourly, daily = life(*synthetic), life(*synthetic, "--run-every", "1d")
    assert daily["days"] > hourly["days"]
    assert hourly["live_bytes_per_hour"] == 0 < life(*logs, "--window", "1min", "--k", 3)["live_bytes_per_hour"]


def test_logs_without_a_window_are_told_to_take_one(treevote, logs):
    Path("b.csv").write_text(Path("b.csv").read_text().replace("+00:00", ".5+00:00"))
    ran = treevote("cluster", "a.csv", "b.csv")
    assert ran.status != 0
    assert "--window" in ran.err
    assert "2026-03-01 00:10:00.5" in " ".join(ran.err.split())


def test_one_table_is_a_fleet_of_one_and_its_means_are_shown_only_if_asked(treevote, views):
    found = treevote("cluster", "b.csv", "--report", "plain.html", "--json").json
    assert (found["k"], found["structure"], len(found["nodes"])) == (3, True, 1)
    assert min(found["stability"]) > 0.95
    treevote("cluster", "b.csv", "--k", 3, "--share-means", "--report", "means.html")
    assert Path("means.html").read_text().count(">z<") > Path("plain.html").read_text().count(">z<")


def test_a_table_of_noise_is_called_that(treevote):
    np.save("noise.npy", np.random.default_rng(0).random((150, 4)))
    assert treevote("cluster", "noise.npy", "--k", 3, "--json").json["structure"] is False
    assert "noise" in treevote("cluster", "noise.npy", "--k", 3).out.replace("noise.npy", "")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["cluster", "b.csv", "b.csv"], "given twice"),
        (["cluster", "b.csv", "--truth", "species"], "neither a file nor a column"),
        (["cluster", "b.csv", "--since", "1d"], "Add --window"),
        (["cluster", "b.csv", "--examples", "a.csv:kind", "--out", "a.csv", "--force"], "would replace the input"),
        (["local", "b.csv", "--algorithm", "gmm"], "Add --features"),
        (["simulate", "--synthetic", "--features"], "makes labels"),
        (["demo", "--http", "8000"], "Add --live"),
    ],
)
def test_options_that_do_not_fit_are_refused(treevote, views, arguments, cause):
    ran = treevote(*arguments)
    assert ran.status != 0
    assert cause in " ".join(ran.err.split())


@pytest.fixture
def days(tmp_path):
    """Three sensors in a room that is in use in every third hour, for a day. At 20:00 all read something new."""
    random = np.random.default_rng(0)
    seconds = np.arange(0, 86_401, 30)
    times = pd.Index(pd.Timestamp("2026-03-01", tz="UTC") + pd.to_timedelta(seconds, "s"), name="time")
    is_used, is_new = seconds // 3_600 % 3 == 2, seconds // 1_200 == 60
    for name in "abc":
        readings = 20 + 5 * is_used + 40 * is_new + random.normal(0, 0.5, len(times))
        pd.DataFrame({"level": readings}, times).to_csv(tmp_path / f"{name}.csv")
    pd.DataFrame({"class": np.where(is_used, "used", "empty")}, times).to_csv(tmp_path / "truth.csv")
    return ["a.csv", "b.csv", "c.csv", "--window", "10min", "--learn-until", "2026-03-01T18:00Z"]


def test_later_windows_are_labelled_and_scored_apart(treevote, days):
    found = treevote("cluster", *days, "--k", 2, "--truth", "truth.csv", "--out", "out.csv", "--json").json
    later = found["later"]
    assert (found["objects"], found["truth"]["error"]) == (108, 0)
    assert (later["windows"], later["unfamiliar"], later["truth"]["ari"]) == (36, 2, 1)
    assert later["truth"]["right"] == 34 / 36
    expected = (np.arange(144) // 6 % 3 == 2).astype(float)
    expected[120:122] = np.nan
    np.testing.assert_array_equal(pd.read_csv("out.csv")["cluster"], expected)


def test_stretches_of_examples_name_the_states(treevote, days):
    Path("known.csv").write_text(
        "start,end,name\n2026-03-01T02:00Z,2026-03-01T03:00Z,meeting\n2026-03-01T06:00Z,2026-03-01T07:00Z,nobody\n"
    )
    assert treevote("cluster", *days, "--examples", "known.csv", "--out", "out.csv").status == 0
    expected = np.where(np.arange(144) // 6 % 3 == 2, "meeting", "nobody").tolist()
    expected[120:122] = ["unfamiliar"] * 2
    assert pd.read_csv("out.csv")["name"].tolist() == expected


@pytest.mark.parametrize(("until", "cause"), [("2027-01-01", "No window is left"), ("2025-01-01", "no closed window")])
def test_learning_until_a_time_outside_the_logs_is_refused(treevote, days, until, cause):
    ran = treevote("cluster", *days[:-1], until)
    assert (ran.status, cause in " ".join(ran.err.split())) == (2, True)


@pytest.mark.parametrize("window", [[], ["--window", "5min"], ["--window", "5min", "--columns", "*"]])
def test_neither_the_truth_nor_the_examples_are_features(window, treevote, logs):
    table = pd.read_csv("a.csv")
    states = np.where(np.arange(len(table)) < 500, "p", "q")
    table.assign(seen=states, guess=states).iloc[:, 0 if window else 1 :].to_csv("a.csv", index=False)
    found = treevote("cluster", "a.csv", "--truth", "seen", "--examples", "guess", *window, "--json").json
    assert found["views"][0]["features"] == ["temp", "light"]
