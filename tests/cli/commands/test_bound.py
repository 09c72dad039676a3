from pathlib import Path

import pandas as pd
import pytest


def test_without_a_consensus_it_prints_the_certificate_of_combine(treevote, files):
    certified = treevote("combine", *files, "--certify", "--metric", "vi", "--json").json
    assert treevote("bound", *files, "--metric", "vi", "--json").json == pytest.approx(certified["certificate"])


def test_a_nodes_own_labels_are_proved_no_worse_than_a_quarter_above_the_best(treevote, files):
    # Any two nodes differ on 12 objects, so a scores 2 · 24, and the triangle inequality leaves no less than 36.
    ran = treevote("bound", *files, "--consensus", "a.csv")
    found = treevote("bound", *files, "--consensus", "a.csv", "--json").json
    assert (found["objective"], found["lower_bound"], found["gap"]) == (48, 36, 0.25)
    assert "by more than 25%" in ran.out
    assert "truth" not in ran.out


def test_weights_count_by_name(treevote, files):
    Path("weights.csv").write_text("node,weight\nc,0.5\nb,2\n")
    found = treevote("bound", *files, "--consensus", "a.csv", "--weights", "weights.csv", "--json").json
    assert found["objective"] == 24 * 2.5


def test_a_consensus_in_a_column_does_not_vote(treevote, files):
    pd.DataFrame({name[0]: pd.read_csv(name, index_col="id")["cluster"] for name in files}).to_csv("wide.csv")
    assert treevote("bound", "wide.csv", "--consensus", "a", "--json").json["objective"] == 48
    assert "Read 2 clusterings" in treevote("bound", "wide.csv", "--consensus", "a").out


def test_known_classes_beside_a_consensus_are_not_judged_in_its_place(treevote, files, classes):
    pd.read_csv("a.csv", index_col="id").assign(other=classes % 2, truth=classes).to_csv("theirs.csv")
    assert treevote("bound", *files, "--consensus", "theirs.csv").status == 2
    assert treevote("bound", *files, "--consensus", "theirs.csv:cluster", "--json").json["objective"] == 48
