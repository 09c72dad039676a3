from pathlib import Path

import pytest

from treevote.protocol.methods import METHODS

SMALL = ["simulate", "--synthetic", "--objects", 300]


@pytest.mark.slow
@pytest.mark.parametrize("options", [["--deliver"], ["--topology", "chain", "--method", "mcla-aggregated"]])
def test_simulate_gives_the_labels_and_the_bytes_of_real_daemons(treevote, files, options):
    real = treevote("local", *files, *options, "--out", "real.csv", "--json").json
    simulated = treevote("simulate", *files, *options, "--out", "simulated.csv", "--json").json

    assert Path("simulated.csv").read_text() == Path("real.csv").read_text()
    assert simulated["bytes"]["total"] == pytest.approx(real["bytes"]["total"], rel=0.02)


def test_a_synthetic_run_is_scored_against_its_own_truth(treevote):
    summary = treevote(*SMALL, "--nodes", 15, "--k", 4, "--noise", 0.1, "--topology", "disk", "--json").json

    assert (summary["objects"], len(summary["nodes"]), summary["k"], summary["truth"]["error"]) == (300, 15, 4, 0)
    assert {score["error"] for score in summary["node_truth"].values()} == {0.1}


def test_synthetic_nodes_take_a_layouts_names_and_one_out_of_range_is_left_out(treevote):
    Path("floor.csv").write_text("node,x,y\ngate,0,0\nhall,5,0\nlab,10,0\nshed,90,0\n")

    summary = treevote(*SMALL, "--layout", "floor.csv", "--radius", 6, "--json").json

    assert [node["name"] for node in summary["nodes"]] == ["gate", "hall", "lab"]
    assert [node["name"] for node in summary["excluded"]] == ["shed"]
    assert summary["radio"]["first_flat"] == "hall"


def test_a_place_without_a_node_is_named_and_relays_nothing(treevote, files):
    Path("links.csv").write_text("from,to\na,b\nb,spare\nspare,c\n")

    summary = treevote("simulate", *files, "--links", "links.csv", "--json").json

    assert [node["name"] for node in summary["excluded"]] == ["c"]
    assert any("spare" in note for note in summary["notes"])


def test_twice_the_voltage_is_twice_the_energy(treevote, files):
    low, high = (
        treevote("simulate", *files, "--radio", "Wi-Fi", "--radio-set", f"volts={volts}", "--json").json["radio"]
        for volts in (2, 4)
    )

    assert low["figures"]["rate_kbps"] == 11_000
    assert high["energy_j"] == pytest.approx({name: 2 * joules for name, joules in low["energy_j"].items()})


def test_a_comparison_holds_what_each_method_gives_alone_or_why_it_refuses(treevote, files):
    command = ["simulate", *files, "--k", 2, "--truth", "known.csv", "--json"]

    rows = {row["method"]: row for row in treevote(*command, "--compare").json["compare"]}
    alone = treevote(*command, "--method", "mcla").json

    assert list(rows) == [*METHODS, "forwarding"]
    assert (rows["mcla"]["truth"], rows["mcla"]["bytes"]["total"]) == (alone["truth"], alone["bytes"]["total"])
    assert "fewer clusters" in rows["geometric"]["refused"]


def test_the_comparison_is_shown_in_the_terminal_and_the_report(treevote, files):
    ran = treevote("simulate", *files, "--k", 2, "--compare", "--report", "plan.html")

    for shown in (ran.out, Path("plan.html").read_text()):
        assert all(word in shown for word in (*METHODS, "forwarding", "cannot make fewer clusters"))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "or --synthetic"),
        (["a.csv", "--nodes", 5], "need --synthetic"),
        (["a.csv", "--synthetic"], "takes the place of files"),
        (["--synthetic", "--truth", "known.csv"], "its own truth"),
        (["--synthetic", "--layout", "floor.csv", "--nodes", 3], "names only 2"),
        (["a.csv", "b.csv", "c.csv", "--layout", "floor.csv"], 'no place for "c"'),
        (["a.csv", "b.csv", "--root", "z"], '"z" is not a node'),
        (["--synthetic", "--radio", "lora"], "no radio 'lora'"),
    ],
)
def test_bad_usage_ends_with_status_2_and_the_cause(treevote, files, arguments, cause):
    Path("floor.csv").write_text("node,x,y\na,0,0\nb,1,0\n")

    ran = treevote("simulate", *arguments)

    assert (ran.status, ran.out) == (2, "")
    assert cause in ran.err
