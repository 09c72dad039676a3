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


def test_logs_become_named_states_that_outlast_kill_9(start, loggers, tmp_path):
    def treevote(*arguments):
        process = start(*arguments, "--state", "fleet")
        out, err = process.communicate()
        assert process.returncode == 0, err
        return out

    def coordinator(port):
        process = start("coordinator", "--state", "fleet", "--listen", f"127.0.0.1:{port}")
        listening = next(line for line in process.stderr if "Listening on" in line)
        return process, int(listening.partition("127.0.0.1:")[2].partition(".")[0])

    def watch(until):
        process = start("live", "--state", "fleet", "--json")
        return process, next(window for window in map(json.loads, process.stdout) if until(window))

    hub, port = coordinator(0)
    for name in NAMES:
        joining = "--join-file", "fleet/join.token", "--listen", "127.0.0.1:0"
        start("node", "--state", name, "--name", name, *joining, "--features", f"{name}.csv", "--share-means")
    treevote("run", "--wait-for", 3, "--window", "2s", "--k", 2, "--live", "--deliver", "--report", "states.html")
    treevote("name", 0, "=empty")
    _, named = watch(lambda window: window["cluster"] == 0)
    assert named["name"] == "=empty"

    hub.kill()
    hub.wait()
    killed_at = pd.Timestamp.now("UTC")
    treevote("name", 1, "busy")
    coordinator(port)
    watcher, _ = watch(lambda window: window["voters"] == 3 and pd.Timestamp(window["id"]) > killed_at)
    assert "stopped" in treevote("live", "--stop")
    assert watcher.wait() == 0

    treevote("timeline", "--out", "timeline.csv", "--report", "timeline.html")
    table = pd.read_csv(tmp_path / "timeline.csv")
    assert list(table) == ["id", "cluster", "name", "confidence", "voters"]
    seconds = np.array([pd.Timestamp(each).timestamp() for each in table["id"]])
    assert set(np.diff(seconds)) == {2}
    decided = table[table["cluster"].notna()].assign(scene=lambda rows: [scene(each) for each in seconds[rows.index]])
    assert len(decided) >= len(table) - 2 > 55
    assert sorted(decided["name"].unique()) == ["'=empty", "busy"]
    assert decided.groupby("scene")["name"].nunique().tolist() == [1, 1]
    assert json.loads((tmp_path / "a/current.json").read_text()).keys() == named.keys()
    assert f"{len(table)} windows" in treevote("timeline")
    assert json.loads(treevote("timeline", "--prune", "--until", table["id"][10], "--json")) == {"pruned": 10}
    treevote("runs", "--out", "learnt.csv")
    assert set(pd.read_csv(tmp_path / "learnt.csv")["name"]) == {"'=empty", "busy"}
