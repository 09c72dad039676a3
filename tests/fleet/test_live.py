"""The live job as an operator does it: real processes, and loggers that hold their files open."""

import json
import threading
import time

import numpy as np
import pandas as pd
import pytest

pytestmark = pytest.mark.slow

NAMES = ("a", "b", "c")


def scene(second):
    return int(second) // 4 % 2


@pytest.fixture
def loggers(tmp_path):
    """Five rows a second, from two minutes ago on."""
    stop = threading.Event()

    def keep_log(name):
        noise, tick = np.random.default_rng(ord(name)), 5 * (int(time.time()) - 120)
        with (tmp_path / f"{name}.csv").open("w", buffering=1) as log:
            print("time,level", file=log)
            while not stop.wait(max(tick / 5 - time.time(), 0)):
                print(f"{tick / 5:.1f},{20 + 10 * scene(tick / 5) + noise.uniform(-1, 1):.2f}", file=log)
                tick += 1

    threads = [threading.Thread(target=keep_log, args=[name]) for name in NAMES]
    for thread in threads:
        thread.start()
    yield
    stop.set()
    for thread in threads:
        thread.join()


@pytest.fixture
def operate(treevote):
    def command(*arguments):
        ran = treevote(*arguments, "--state", "fleet")
        assert ran.status == 0, ran.err
        return ran.out

    return command


def start_coordinator(start, port=0):
    process = start("coordinator", "--state", "fleet", "--listen", f"127.0.0.1:{port}")
    listening = next(line for line in process.stderr if "Listening on" in line)
    return process, int(listening.partition("127.0.0.1:")[2].partition(".")[0])


def start_nodes(start, *options):
    joining = "--join-file", "fleet/join.token", "--listen", "127.0.0.1:0"
    for name in NAMES:
        start("node", "--state", name, "--name", name, *joining, "--features", f"{name}.csv", *options)


def test_a_live_timeline_is_that_of_learn_until_though_one_log_is_written_on_change(start, operate, treevote):
    chance, times = np.random.default_rng(0), pd.date_range(end=pd.Timestamp.now("UTC"), periods=4_320, freq="min")
    # The last state lasts over an hour, in which only its node's clock can close the windows of the lamp's log.
    is_busy = np.searchsorted(np.sort(chance.choice(4_250, 40, replace=False)), np.arange(len(times))) % 2
    for name in "ab":
        levels = pd.Series(20 + is_busy + chance.normal(0, 1.5, len(times)), times.rename("time"), name="level")
        levels.drop(levels.index[3_500:3_560] if name == "a" else []).round(2).to_csv(f"{name}.csv")
    lamp = pd.Series(60 * is_busy, times.rename("time"), name="watts")
    lamp[lamp.diff() != 0].to_csv("c.csv")
    until, options = times[2_880].floor("h").isoformat(), ("--window", "5min", "--k", 2)

    ran = treevote("cluster", *(f"{name}.csv" for name in NAMES), *options, "--learn-until", until, "--out", "one.csv")
    assert ran.status == 0, ran.err
    expected = pd.read_csv("one.csv", index_col="id")[["cluster", "confidence", "voters"]]
    assert expected["voters"].iloc[-12:].tolist() == [3] * 12
    assert set(expected["voters"].iloc[-280:]) == {2, 3}

    start_coordinator(start)
    start_nodes(start)
    operate("run", "--wait-for", 3, *options, "--until", until, "--live")
    for _ in range(300):
        windows = pd.DataFrame(json.loads(operate("timeline", "--json"))["windows"]).set_index("id")
        if (found := windows.reindex_like(expected))["voters"].iloc[-1] == 3:
            break
        time.sleep(0.2)
    pd.testing.assert_frame_equal(found, expected, check_dtype=False, check_exact=True)


def test_logs_become_named_states_that_outlast_kill_9(start, operate, loggers, tmp_path):
    def watch(until):
        process = start("live", "--state", "fleet", "--json")
        return process, next(window for window in map(json.loads, process.stdout) if until(window))

    hub, port = start_coordinator(start)
    start_nodes(start, "--share-means")
    operate("run", "--wait-for", 3, "--window", "2s", "--k", 2, "--live", "--deliver", "--report", "states.html")
    operate("name", 0, "=empty")
    _, named = watch(lambda window: window["cluster"] == 0)
    assert named["name"] == "=empty"

    hub.kill()
    hub.wait()
    killed_at = pd.Timestamp.now("UTC")
    operate("name", 1, "busy")
    start_coordinator(start, port)
    watcher, _ = watch(lambda window: window["voters"] == 3 and pd.Timestamp(window["id"]) > killed_at)
    assert "stopped" in operate("live", "--stop")
    assert watcher.wait() == 0

    operate("timeline", "--out", "timeline.csv", "--report", "timeline.html")
    table = pd.read_csv(tmp_path / "timeline.csv")
    assert list(table) == ["id", "cluster", "name", "confidence", "voters"]
    seconds = np.array([pd.Timestamp(each).timestamp() for each in table["id"]])
    assert set(np.diff(seconds)) == {2}
    decided = table[table["cluster"].notna()].assign(scene=lambda rows: [scene(each) for each in seconds[rows.index]])
    assert len(decided) >= len(table) - 2 > 55
    assert sorted(decided["name"].unique()) == ["'=empty", "busy"]
    assert decided.groupby("scene")["name"].nunique().tolist() == [1, 1]
    assert json.loads((tmp_path / "a/current.json").read_text()).keys() == named.keys()
    assert f"{len(table)} windows" in operate("timeline")
    assert json.loads(operate("timeline", "--prune", "--until", table["id"][10], "--json")) == {"pruned": 10}
    operate("runs", "--out", "learnt.csv")
    assert set(pd.read_csv(tmp_path / "learnt.csv")["name"]) == {"'=empty", "busy"}
