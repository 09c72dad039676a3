import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest


def test_combine_mends_each_nodes_mistakes_and_keeps_the_first_files_order(treevote, files, classes):
    summary = treevote(
        "combine", *files, "--truth", "known.csv", "--out", "out.csv", "--memberships", "m.csv", "--json"
    )
    found = summary.json
    assert (found["k"], found["objects"], found["sizes"], found["objective"]) == (3, 120, [60, 40, 20], 2 * 3 * 6)
    assert found["nodes"] == [{"name": name, "clusters": 3, "agreement": 0.95} for name in "abc"]
    assert found["truth"] == {"error": 0, "nmi": 1, "ari": 1}
    assert found["node_truth"]["a"]["error"] == 0.05
    assert found["bytes"] is found["certificate"] is None
    assert "Round 1" in summary.err

    written = pd.read_csv("out.csv", index_col="id")
    assert list(written["cluster"].items()) == list(classes.items())
    assert written["confidence"].round(2).value_counts().to_dict() == {1: 102, 0.67: 18}
    assert pd.read_csv("m.csv", index_col="id").to_numpy().argmax(axis=1).tolist() == classes.tolist()


def test_local_gives_the_labels_of_combine_and_counts_its_bytes(treevote, files):
    Path("layout.csv").write_text("node,x,y\na,0,0\nb,1,0\nc,2,0\n")
    treevote("combine", *files, "--out", "combined.csv")
    tree = ["--layout", "layout.csv", "--radius", 1, "--deliver"]
    found = treevote("local", *files, *tree, "--out", "local.csv", "--report", "r.html", "--certify", "--json").json
    assert Path("local.csv").read_text() == Path("combined.csv").read_text()
    assert found["objective"] == found["certificate"]["objective"] == 36
    assert found["bytes"]["total"] == sum(found["bytes"]["by_phase"].values()) > found["bytes"]["busiest_link"] > 0
    assert "drawn at their places" in Path("r.html").read_text()
    assert "<dt>--radius</dt><dd>1</dd>" in Path("r.html").read_text()


@pytest.mark.slow
def test_in_the_demo_the_consensus_beats_each_of_twelve_nodes(treevote):
    ran = treevote("demo")
    assert ran.status == 0, ran.err
    rows = [line.split() for line in ran.out.splitlines() if line.startswith(("node-", "consensus"))]
    *nodes, consensus = (float(row[-2]) for row in rows)
    assert len(set(nodes)) > 6
    assert len(nodes) == 12
    assert consensus > max(nodes)
    assert "10 clusters of 1,797 objects" in ran.out
    assert "bits per object per link" in ran.out


@pytest.mark.parametrize("option", ["--out", "--memberships", "--report"])
@pytest.mark.parametrize("path", ["b.csv", "known.csv", "weights.csv", "absent/out.csv", "."])
def test_an_output_that_would_fail_or_replace_an_input_is_refused_before_any_reading(treevote, files, option, path):
    Path("weights.csv").write_text("node,weight\na,2\n")
    before = {each: each.read_bytes() for each in Path().iterdir()}
    ran = treevote("combine", *files, "--truth", "known.csv", "--weights", "weights.csv", option, path)
    assert ran.status == 2
    assert ran.err.startswith(f"Error: {path}")
    assert {each: each.read_bytes() for each in Path().iterdir()} == before


@pytest.mark.slow
def test_a_dash_prints_the_labels_and_nothing_else(start, files, classes):
    printed = pd.read_csv(io.StringIO(start("combine", *files, "--out", "-").communicate()[0]), index_col="id")
    assert printed["cluster"].equals(classes)


def test_aligned_numbers_are_kept_and_still_score_as_perfect(treevote, files, classes):
    earlier = classes.map({0: 17, 1: 3, 2: 40})
    earlier.rename("cluster").to_csv("earlier.csv")
    ran = treevote("combine", *files, "--align-to", "earlier.csv", "--truth", "known.csv", "--out", "o.csv", "--json")
    assert ran.json["truth"]["error"] == 0
    assert pd.read_csv("o.csv", index_col="id")["cluster"].equals(earlier)


def test_the_reading_options_reach_the_reader(treevote):
    Path("t.csv").write_text("serial,row,x1,x2,y\ns1,r1,p,u,p\ns2,r2,p,u,q\ns3,r3,q,v,p\ns4,r4,q,v,q\ns5,r5,?,?,p\n")
    reading = ["--id-column", "row", "--columns", "x*", "--missing", "?"]
    found = treevote("combine", "t.csv", *reading, "--out", "o.csv", "--json").json
    assert ([node["name"] for node in found["nodes"]], found["unlabelled"]) == (["x1", "x2"], 1)
    assert Path("o.csv").read_text().splitlines()[-1] == "r5,,"


def test_the_summary_tells_what_was_read_who_was_left_out_and_what_had_no_effect(treevote, files):
    Path("weights.csv").write_text("node,weight\nc,0\n")
    out = treevote("combine", *files, "--weights", "weights.csv", "--dimensions", 5, "--certify").out
    for part in ("Read 3 clusterings of 120 objects", "c: its weight is zero", "--dimensions has no effect", "improve"):
        assert part in out


def test_names_are_neither_markup_nor_control_sequences(treevote, classes):
    names = ["[red]x[/blue]", ":smile:", "\x1b[2Jwiped"]
    pd.DataFrame(dict.fromkeys(names, classes)).to_csv("t.csv")
    out = treevote("combine", "t.csv").out
    rows = {line.split()[0] for line in out.splitlines() if "100.0%" in line}
    assert rows >= {"[red]x[/blue]", ":smile:", "\\x1b[2Jwiped"}
    assert "\x1b" not in out + treevote("combine", "\x1b[2J[/red].csv").err


def test_long_names_that_differ_only_in_the_middle_are_shown_whole(treevote, classes):
    pd.DataFrame({f"{'a' * 23}{middle}{'z' * 23}": classes for middle in "XY"}).to_csv("t.csv")
    rows = [line for line in treevote("combine", "t.csv").out.splitlines() if line.startswith("aaa")]
    assert [row[23] for row in rows] == ["X", "Y"]


@pytest.mark.slow
def test_the_summary_fits_one_screen_with_400_nodes_and_500_clusters(treevote):
    np.save("many.npy", np.tile(np.arange(1000) // 2, (400, 1)))
    lines = treevote("combine", "many.npy").out.splitlines()
    assert "500 clusters of 1,000 objects, from 400 clusterings" in lines[2]
    assert len(lines) < 40
