"""Joining files, naming nodes, the truth, earlier results and the limits."""

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from treevote import limits
from treevote.ensemble.ids import Ids
from treevote.errors import InputError
from treevote.files.cells.options import ReadOptions
from treevote.files.inputs.ensemble import read_holding, read_numbering
from treevote.files.truth import read_truth
from treevote.simulation.synthetic import benchmark_ensemble

ABC = "id,cluster\na,1\nb,1\nc,2\n"


def rows(ids, header="id,cluster\n"):
    return header + "".join(f"{name},{n % 2}\n" for n, name in enumerate(ids))


@pytest.mark.slow
@settings(max_examples=20, derandomize=True, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.data())
def test_row_order_file_order_and_label_names_change_nothing(groups, data):
    ids = data.draw(
        st.lists(st.text("0179aNAé -", min_size=1, max_size=4).map(str.strip).filter(bool), min_size=3, unique=True)
    )
    files, expected = [], []
    for _ in range(3):
        seen = [ids[0], *data.draw(st.lists(st.sampled_from(ids[1:]), unique=True, min_size=1))]
        labels = {name: data.draw(st.integers(0, 2)) for name in seen}
        spelling = data.draw(st.permutations(["0", "7", "T cell", "ü", "12.0", "x"]))
        lines = [f"{name},{spelling[labels[name]]}\n" for name in data.draw(st.permutations(seen))]
        files.append("id,cluster\n" + "".join(lines))
        clusters = ({name for name in seen if labels[name] == label} for label in set(labels.values()))
        expected.append(sorted(" ".join(sorted(cluster)) for cluster in clusters))
    assert groups(*files) == expected
    assert groups(*files[::-1]) == expected[::-1]


def test_the_description_says_what_was_read(load):
    assert load("id,cluster\na,1\nb,\nc,2\n", "id,cluster\nd,1\nc,1\nb,2\n").description == (
        'Read 2 clusterings of 4 objects from 2 files, matched by the ids in column "id": '
        "1 missing label, 2 objects that only some nodes saw."
    )


def test_objects_keep_the_first_files_order_with_the_others_after(load):
    loaded = load("id,cluster\nz,1\nb,1\nm,2\n", "id,cluster\nm,1\na,1\n")
    assert [loaded.ensemble.ids.texts()[position] for position in loaded.first_order] == ["z", "b", "m", "a"]


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        (
            ["id,cluster\na,1\nb,1\n\na,2\n"],
            'n0.csv, line 5: object "a" appears again with another label (first on line 2)',
        ),
        (["a,1\nb,1\na,2\nc,2\n"], 'object "a" appears again'),
        (["id,cluster\na,1\n,1\nc,2\n"], "line 3: it has no id"),
        ([ABC, "cluster\n1\n1\n2\n"], "n1.csv: it has no ids"),
        (["1\n1\n2\n", "1\n1\n2\n2\n1\n", "1\n2\n2\n"], "n1.csv: it has 5 labels"),
        (
            [rows(f"x-{n}" for n in range(99)), *[rows(f"x_{n}" for n in range(99))] * 2],
            'n1.csv: its ids, such as "x_0"',
        ),
        ([rows(range(200)), rows(f"{n:03}" for n in range(200))], "200 objects would count as 300"),
        ([rows(range(200)), rows(range(199, 400))], "match almost none"),
    ],
)
def test_files_that_cannot_be_joined_are_refused_with_the_cause(files, cause, refusal):
    assert cause in refusal(*files)


def test_files_may_be_tied_together_only_through_others(load):
    assert load(rows(range(50)), rows(range(80, 130)), rows(range(40, 90))).ensemble.n_objects == 130


def test_ids_that_differ_only_as_a_spreadsheet_changes_them_stay_apart_with_a_note(load):
    loaded = load(rows(["007", "100", "101"]), rows(["7", "100", "101"]))
    assert loaded.ensemble.n_objects == 4
    assert '"7" and "007" count as two objects' in loaded.notes[0]


def test_an_object_with_two_labels_has_none_in_that_file(load, groups):
    text = rows("abcdefgh") + "b,0\n"
    assert groups(text) == [["a c e g", "d f h"]]
    assert (
        load(text)
        .notes[0]
        .endswith('"b" appears again on line 10 with another label, so this file has no label for it (1 in all).')
    )


def test_without_ids_an_empty_row_holds_a_place_only_if_the_lengths_need_it(groups):
    assert groups("1\n\n1\n2\n", "1\n1\n1\n2\n")[0] == ["0 2", "3"]
    assert groups("1\n\n1\n2\n", "1\n1\n2\n")[0] == ["0 1", "2"]
    assert groups('1\n1\n2\n""\n', "1\n1\n1\n2\n")[0] == ["0 1", "2"]
    assert groups("c1,c2\n1,1\n\n,\n1,2\n")[0] == ["0 2"]


@pytest.mark.parametrize(
    ("paths", "expected"),
    [
        (["out/pi-1.csv", "out/pi.2.tsv"], ["pi-1", "pi.2"]),
        (["graph/x/clusters.csv", "kmeans_2/x/clusters.csv"], ["graph", "kmeans_2"]),
        (["a/n.csv", "b/n.csv", "a/m.csv"], ["a/n", "b/n", "m"]),
        (["n.csv", "sub/n.csv"], ["n", "sub"]),
        (["n.csv", "n.txt"], ["n.csv", "n.txt"]),
        (["n.csv", "n.csv"], ["n", "n (2)"]),
    ],
)
def test_nodes_take_distinct_names_from_their_files(paths, expected, save, load):
    assert load(*(save(ABC, path) for path in paths)).ensemble.names == expected


def test_columns_of_the_same_name_take_their_files_names_too(load):
    wide = "id,K2,K3\na,1,1\nb,1,2\nc,2,2\n"
    assert load(wide, wide).ensemble.names == ["n0:K2", "n0:K3", "n1:K2", "n1:K3"]


WIDE = "id,c1,c2,known\nc,1,1,x\nb,1,2,y\na,2,2,y\n"


@pytest.mark.parametrize("truth", ["known", "KNOWN", "{}:known"])
def test_a_truth_column_is_withheld_from_the_vote(truth, save, load):
    path = save(WIDE)
    loaded = load(path, truth=truth.format(path))
    assert (loaded.ensemble.names, loaded.truth.labels.tolist()) == (["c1", "c2"], [1, 1, 2])


def test_a_truth_file_is_joined_by_id_and_may_cover_other_objects(save, load):
    truth = save("id,x,class\nz,0.5,9\nc,0.1,4\nb,0.7,5\n", "truth.csv")
    assert load(ABC, truth=str(truth)).truth.labels.tolist() == [0, 1, 2]
    assert load(ABC, truth=str(save("id,class\nA,x\nc,y\nb,z\n"))).truth.names == ["z", "y"]


def test_a_truth_that_also_votes_is_pointed_out(save, load):
    truth = save(ABC, "truth.csv")
    assert "also votes" in load(ABC, truth, truth=str(truth)).notes[0]
    assert "looks like the known classes" in load(ABC, truth).notes[0]


def test_a_truth_that_does_not_fit_is_refused(save, refusal):
    assert "neither a file nor a column" in refusal(WIDE, truth="klass")
    assert "it has no ids, and the objects do" in refusal(ABC, truth=str(save("1\n1\n2\n")))
    assert "match almost none" in refusal(ABC, truth=str(save(rows("xyz"))))
    assert "2 labels and no ids, for 3 objects" in refusal("1\n1\n2\n", truth=str(save("1\n1\n")))
    assert "number them from 0 to 2" in refusal("1\n1\n2\n", truth=str(save(rows([1, 2, 3]))))
    assert "labels.csv:c1" in refusal(ABC, truth=str(save(WIDE)))


def test_the_truth_is_the_classes_and_a_consensus_the_clusters_of_the_same_file(save, load):
    path = str(save("id,cluster,class\na,1,x\nb,1,y\nc,2,y\n"))
    assert load(ABC, truth=path).truth.labels.tolist() == [1, 2, 2]
    assert load(ABC, truth=path, is_consensus=True).truth.labels.tolist() == [1, 1, 2]


def test_objects_without_ids_are_numbered_from_0(save):
    assert read_truth(save("id,cluster\n2,a\n0,b\n1,b\n"), None, 3).labels.tolist() == [1, 1, 2]
    assert read_truth(save("5\n5\n6\n"), Ids.sort(["0", "1", "2"])[0], 3).labels.tolist() == [1, 1, 2]


def test_a_truth_without_ids_follows_the_rows_of_a_single_table(save):
    ids, order = Ids.sort(["b", "c", "a"])
    truth = read_truth(save("class\nx\nx\ny\n"), ids, 3, order=np.argsort(order))
    assert (truth.labels.tolist(), truth.names) == ([1, 2, 2], ["y", "x"])


def test_an_earlier_result_keeps_its_numbers_beside_an_experts_names(save):
    numbering = read_numbering(save("id,cluster,confidence,name\nc,7,0.5,oak\na,,,\nb,3,1.0,elm\nd,7,1.0,oak\n"))
    assert (numbering.ids.texts(), numbering.clusters.tolist()) == (["a", "b", "c", "d"], [-1, 3, 7, 7])
    by_name = read_numbering(save("name,cluster\nelm,1\nash,2\noak,1\n"))
    assert (by_name.ids.texts(), by_name.clusters.tolist(), by_name.names) == (["ash", "elm", "oak"], [2, 1, 1], {})
    assert numbering.names == {3: "elm", 7: "oak"}
    assert read_numbering(save("id,cluster,name\na,1,\nb,1,'=oak\nc,2,\n")).names == {1: "=oak"}
    with pytest.raises(InputError, match='line 3: cluster 1 is named both "elm" and "oak"'):
        read_numbering(save("id,cluster,name\na,1,elm\nb,1,oak\n"))
    with pytest.raises(InputError, match='line 3: "oak" is not a cluster number'):
        read_numbering(save("id,cluster\na,1\nb,oak\n"))


def test_a_node_holds_one_clustering(save):
    with pytest.raises(InputError, match="Choose it with --columns"):
        read_holding(save(WIDE), ReadOptions())
    assert read_holding(save(WIDE), ReadOptions(columns=["c2"]))[0].clustering.labels.tolist() == [1, 1, 2]


def test_the_limit_on_clusters_is_exact(load, refusal):
    def text(n_clusters):
        return "cluster\n" + "".join(f"{n % n_clusters}\n" for n in range(10_000))

    assert load(text(4_096)).ensemble.clusterings[0].n_clusters == 4_096
    assert "4,097 clusters, and the limit is 4,096" in refusal(text(4_097))


@pytest.mark.parametrize("shape", [(30_000, 3), (1_000, 10)])
def test_a_transposed_array_gets_that_hint(shape, tmp_path, refusal):
    np.save(tmp_path / "a.npy", np.zeros(shape, np.uint8))
    assert "transposed" in refusal(tmp_path / "a.npy")


@pytest.mark.parametrize(("n_objects", "n_nodes"), [(150, 20), (2_000, 100), (20, 150), (40, 600)])
def test_the_labels_themselves_show_which_way_round_an_array_is(n_objects, n_nodes, tmp_path, load, refusal):
    ensemble, _ = benchmark_ensemble(n_objects, n_nodes, 4, 0.15, 0)
    random = np.random.default_rng(0)
    right = np.array([random.permutation(5)[each.labels] for each in ensemble.clusterings])
    np.save(tmp_path / "right.npy", right)
    assert load(tmp_path / "right.npy").ensemble.n_objects == n_objects
    if n_objects > n_nodes:
        np.save(tmp_path / "wrong.npy", right.T)
        assert "transposed" in refusal(tmp_path / "wrong.npy")
        assert load(tmp_path / "wrong.npy", columns=["*"]).ensemble.n_objects == n_nodes


@pytest.mark.parametrize(("n_rows", "n_columns"), [(1, 100), (3, 100), (3, 30_000)])
def test_a_text_file_with_a_line_per_clustering_gets_that_hint(n_rows, n_columns, refusal):
    labels = np.random.default_rng(0).integers(0, 3, (n_rows, n_columns))
    assert "transposed" in refusal("".join(",".join(map(str, row)) + "\n" for row in labels))


def test_a_job_past_the_limits_or_the_memory_is_refused(refusal, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(limits, "MAX_OBJECTS", 3)
        assert "4 objects, and the limit is 3" in refusal(ABC, rows("abd"))
    monkeypatch.setattr(limits.os, "sysconf", lambda name: 10)
    assert "of memory" in refusal(ABC)


def test_files_need_only_as_many_shared_ids_as_nodes_do(load, refusal):
    def file(first):
        return "id,cluster\n" + "".join(f"s{n},{n % 2}\n" for n in range(first, first + 5_000))

    assert load(file(0), file(4_980)).ensemble.n_objects == 9_980
    assert "match almost none" in refusal(file(0), file(4_981))
