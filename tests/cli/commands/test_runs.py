from pathlib import Path

import pandas as pd
import pytest


@pytest.mark.slow
def test_a_fleets_runs_are_done_listed_exported_and_pruned(treevote, start, files, classes):
    coordinator = start("coordinator", "--state", "fleet", "--listen", "127.0.0.1:0")
    assert any("Listening" in line for line in coordinator.stderr)
    assert "no runs yet" in treevote("runs", "--state", "fleet").out
    for file in files:
        start("node", "--state", file[0], "--name", file[0], "--join-file", "fleet/join.token", "--labels", file)
    # The truth lacks 20 of the run's objects, has one that the run lacks, and is wrong about one of the 100 left.
    truth = pd.concat([classes.iloc[20:], pd.Series({"stranger": 0})]).rename_axis("id").rename("kind")
    truth.iloc[0] = 1
    truth.to_csv("partial.csv")

    first = treevote("run", "--state", "fleet", "--wait-for", 3, "--truth", "partial.csv", "--out", "1.csv", "--json")
    assert first.json["truth"]["error"] == 0.01
    assert "3 clusterings of 120 objects: 0 missing labels" in first.json["read"]
    assert pd.read_csv("1.csv", index_col="id")["cluster"].to_dict() == classes.to_dict()
    assert treevote("run", "--state", "fleet", "--min-nodes", 4).status == 1

    pd.Series({"x": 0, "y": 1, "z": 1}).rename_axis("id").rename("kind").to_csv("other.csv")
    unscored = treevote("run", "--state", "fleet", "--k", 2, "--truth", "other.csv", "--out", "3.csv")
    assert unscored.status == 2
    assert "other.csv" in unscored.err

    coordinator.terminate()
    assert coordinator.wait() == 0
    listed = treevote("runs", "--state", "fleet", "--json").json["runs"]
    assert [(run["number"], run["state"], run["k"]) for run in listed] == [
        (3, "finished", 2),
        (2, "failed", None),
        (1, "finished", 3),
    ]
    assert "3 clusters of 120 objects" in treevote("runs", "--state", "fleet").out

    again = treevote("runs", 1, "--state", "fleet", "--truth", "partial.csv", "--out", "again.csv", "--json")
    assert again.json == first.json
    assert Path("again.csv").read_text() == Path("1.csv").read_text()
    assert treevote("runs", "--state", "fleet", "--out", "latest.csv", "--report", "latest.html").status == 0
    assert Path("latest.csv").read_text() == Path("3.csv").read_text()
    assert "2 clusters of 120 objects" in Path("latest.html").read_text()
    assert treevote("runs", "--state", "fleet", "--out", "fleet/coordinator.sqlite").status == 2

    assert treevote("runs", "--state", "fleet", "--prune", "--keep", 1, "--json").json == {"pruned": 2}
    assert "There is no run 1" in treevote("runs", 1, "--state", "fleet").err
