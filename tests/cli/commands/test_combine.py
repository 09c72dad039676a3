"""Advice gives the right answer when it is followed, and no file is lost."""

import re
import shlex

import numpy as np
import pandas as pd
import pytest

N = 60
IDS = [f"obj-{n}" for n in range(N)]
CLASSES = np.repeat([0, 1, 2], [30, 20, 10])
COUNTS = np.random.default_rng(0).integers(10, 25, N)
MEMBERS = [IDS[:30], IDS[30:50], IDS[50:]]
PADDED = pd.DataFrame(list(map(pd.Series, MEMBERS)))
LONG = pd.DataFrame({"p": IDS * 3, "q": np.repeat(list("xyz"), N), "label": np.tile(CLASSES, 3)})


def table(header=True, **columns):
    return pd.DataFrame(columns).to_csv(index=False, header=header)


# Each file, which piece of advice to follow, and how many clusterings it then holds.
DOUBTFUL = {
    "unnamed counts": (table(False, id=IDS, module=CLASSES, flow=COUNTS), 0, 1),
    "named counts": (table(id=IDS, **{"my run's $1": CLASSES, "mine (2)": CLASSES}, pulse=COUNTS), 0, 2),
    "a clustering of unknown name": (table(id=IDS, kmeans=CLASSES, mine=CLASSES), 1, 2),
    "text beside numbers": (table(id=IDS, north=CLASSES, sex=["f", "m"] * 30), 0, 1),
    "among measurements": (table(id=IDS, x=COUNTS / 7, legs=CLASSES), 0, 1),
    "known classes": (table(id=IDS, x=COUNTS / 7, **{"class": CLASSES}), 0, 1),
    "two columns of ids": (table(cluster=CLASSES, left=[f"x{n}" for n in range(N)], right=IDS), 1, 1),
    "long": (LONG.to_csv(index=False), 0, 3),
    "long with a row id": (LONG.to_csv(index_label="id"), 0, 3),
    "long with two labels": (
        LONG.set_axis(["item", "worker", "label"], axis=1).assign(old_label=1).to_csv(index=False),
        0,
        3,
    ),
    "samples of patients": (table(sample=IDS, patient=np.arange(N) // 2, run=[1, 2] * 30, cluster=CLASSES), 1, 1),
    "a grid": (table(id=range(N), x=np.arange(N) // 6, y=np.arange(N) % 6, cluster=CLASSES), 1, 1),
    "a column per cluster": (
        PADDED.set_axis(["oak", "elm", "ash"]).T.to_csv(index=False),
        0,
        1,
    ),
    "the same with no header": (PADDED.T.to_csv(index=False, header=False), 0, 1),
    "a padded line per cluster": (PADDED.to_csv(index=False, header=False), 1, 1),
    "another encoding": (table(id=IDS, cluster=np.array(["、", "。", "・"])[CLASSES]).encode("shift-jis"), 0, 1),
    "no byte-order mark": (table(id=IDS, cluster=CLASSES).encode("utf-16-le"), 0, 1),
}
ADVICE = (
    r"--(?:columns|id-column|long|encoding) (?:'[^']*'|[^\s'])+?(?=[.,]?\s)"
    r"|--wide-by-cluster(?: --no-header)?|--cluster-per-line"
)


@pytest.mark.parametrize("case", DOUBTFUL)
def test_advice_gives_the_right_answer_when_followed(case, treevote, tmp_path, monkeypatch):
    content, choice, n_nodes = DOUBTFUL[case]
    (tmp_path / "a.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    monkeypatch.setenv("COLUMNS", "1000")
    refused = treevote("combine", "a.csv")
    assert refused.status == 2
    advice = shlex.split(re.findall(ADVICE, refused.err)[choice])
    result = treevote("combine", "a.csv", *advice, "--json", "--out", "out.csv").json
    assert (len(result["nodes"]), result["sizes"]) == (n_nodes, [30, 20, 10])
    written = pd.read_csv(tmp_path / "out.csv", index_col="id")["cluster"]
    assert written[range(N) if case == "a grid" else IDS].tolist() == CLASSES.tolist()


@pytest.mark.parametrize(
    ("case", "options"),
    [
        ("among measurements", "--columns legs"),
        ("two columns of ids", "--id-column right"),
        ("long", "--long p,q,label"),
    ],
)
def test_advice_about_one_file_does_not_break_the_others(case, options, treevote, tmp_path):
    (tmp_path / "a.csv").write_text(DOUBTFUL[case][0])
    (tmp_path / "b.csv").write_text(table(id=IDS, cluster=CLASSES))
    assert len(treevote("combine", "a.csv", "b.csv", *options.split(), "--json").json["nodes"]) == DOUBTFUL[case][2] + 1
    assert "no file has such a column" in treevote("combine", "b.csv", "b.csv", *options.split()).err.replace("\n", " ")


def test_advice_about_a_truth_file_works(treevote, files, tmp_path, classes, monkeypatch):
    monkeypatch.setenv("COLUMNS", "1000")
    classes.rename("kind").to_frame().assign(x=np.arange(120) / 7).to_csv(tmp_path / "t.csv")
    [advice] = re.findall(r"pass (t\.csv:\S+)\.", treevote("combine", *files, "--truth", "t.csv").err)
    assert treevote("combine", *files, "--truth", advice, "--json").json["truth"]["ari"] == 1


def test_a_pattern_after_out_costs_no_label_file(treevote, files, tmp_path):
    before = (tmp_path / "a.csv").read_bytes()
    refused = treevote("combine", "--out", *files)
    assert (refused.status, "--force" in refused.err, (tmp_path / "a.csv").read_bytes()) == (2, True, before)
    assert treevote("combine", *files, "--out", "a.csv", "--force").status == 2
    assert treevote("combine", "--out", *files, "--force").status == 0


def test_every_output_replaces_its_earlier_self(treevote, files):
    for _ in range(2):
        assert (
            treevote("combine", *files, "--out", "o.csv", "--memberships", "m.tsv.gz", "--report", "r.html").status == 0
        )


def test_a_result_is_aligned_to_itself_from_the_first_run_and_keeps_its_names(treevote, files, tmp_path, classes):
    command = ["combine", *files, "--align-to", "out.csv", "--out", "out.csv"]
    assert treevote(*command).status == 0
    result = pd.read_csv(tmp_path / "out.csv", index_col="id")
    result.assign(cluster=9 - result["cluster"], name=["oak", *[""] * 119]).to_csv(tmp_path / "out.csv")
    assert treevote(*command).status == 0
    result = pd.read_csv(tmp_path / "out.csv", index_col="id", keep_default_na=False)
    assert result["cluster"].tolist() == (9 - classes).tolist()
    assert result["name"].tolist() == ["oak"] * 60 + [""] * 60


@pytest.mark.parametrize("command", ["combine", "bound"])
def test_a_node_forgotten_in_the_weights_cannot_outweigh_the_rest(command, treevote, files, tmp_path):
    (tmp_path / "w.csv").write_text("node,weight\na,0.3\nb,0.2\n")
    refused = treevote(command, *files, "--weights", "w.csv")
    assert (refused.status, 'do not list "c"' in refused.err) == (2, True)


@pytest.mark.parametrize("separator", ",;")
def test_names_that_a_user_filled_in_are_not_lost_unforced(separator, treevote, files, tmp_path):
    assert treevote("combine", *files, "--out", "res.csv").status == 0
    table = pd.read_csv("res.csv").assign(name="")
    table.to_csv("res.csv", index=False)
    assert treevote("combine", *files, "--out", "res.csv").status == 0
    table.loc[119, "name"] = "oak"
    table.to_csv("res.csv", index=False, sep=separator)
    for option in ("--out", "--memberships"):
        refused = treevote("combine", *files, option, "res.csv")
        assert (refused.status, "--align-to" in refused.err) == (2, True)
    assert treevote("combine", *files, "--align-to", "res.csv", "--out", "res.csv").status == 0
    assert "oak" in (tmp_path / "res.csv").read_text()
    assert treevote("combine", *files, "--out", "res.csv", "--force").status == 0
