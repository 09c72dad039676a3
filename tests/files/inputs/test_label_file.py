"""Which rows are data, which columns are ids and clusterings, and which cells are missing."""

import io

import numpy as np
import pandas as pd
import pytest

N = 60
RANDOM = np.random.default_rng(0)
IDS = [f"obj-{n}" for n in RANDOM.permutation(N)]
A, B, C = RANDOM.integers(0, 3, (3, N))


def table(**columns):
    return pd.DataFrame(columns).to_csv(index=False)


@pytest.mark.parametrize(
    ("columns", "voters"),
    [
        ({"id": IDS, "north": A, "south": B}, ["north", "south"]),
        ({"north": A, "Barcode": IDS, "south": B}, ["north", "south"]),
        ({"serial": RANDOM.permutation(N) * 7 + 100, "north": A, "south": B}, ["north", "south"]),
        ({"Unnamed: 0": range(N), "id": IDS, "north": A, "south": B}, ["north", "south"]),
        ({"id": IDS, "row": range(N), "north": A, "south": B}, ["north", "south"]),
        ({"id": IDS, "kmeans": A, "ward": B, "x": RANDOM.random(N)}, ["kmeans", "ward"]),
        ({"id": IDS, "kmeans": A, "ward": B, "age": RANDOM.integers(30, 40, N)}, ["kmeans", "ward"]),
        ({"id": IDS, "temperature": A, "humidity": B}, ["temperature", "humidity"]),
        ({"id": IDS, "north": A, "south": B, "confidence": [1.0] * N}, ["north", "south"]),
        ({"id": IDS, "cluster_id": A, "kmeans_id": B}, ["cluster_id", "kmeans_id"]),
        ({"id": IDS, "c1": A, "c2": [0] * N}, ["c1", "c2"]),
        ({"id": IDS, "2019": A, "2020": B}, ["2019", "2020"]),
        ({"id": IDS, "leiden": A, "louvain": B, "sex": ["f", "m"] * 30, "batch": C}, ["leiden", "louvain"]),
        ({"id": IDS, "res.0.5": A, "res.1": B, "percent.mt": np.arange(N) / 7, "Phase": C}, ["res.0.5", "res.1"]),
        ({"id": IDS, "kmeans": A, "ward": B, "sample_type": ["x", "y"] * 30}, ["kmeans", "ward"]),
        ({"id": IDS, "north": A, "south": np.array(["x", "y", "z"])[A]}, ["north", "south"]),
        ({"barcode": IDS, "array_row": np.arange(N) // 6, "array_col": np.arange(N) % 6, "cluster": A}, ["n0"]),
        ({"id": IDS, "0": A, "1": B}, ["0", "1"]),
    ],
    ids=lambda value: ",".join(value),
)
def test_only_clusterings_vote(columns, voters, load):
    ensemble = load(table(**columns)).ensemble
    assert ensemble.names == voters
    assert len(ensemble.ids) == N


@pytest.mark.parametrize(
    ("columns", "parts"),
    [
        ({"id": IDS, "x": RANDOM.random(N), "legs": A}, ['"legs"', "--columns"]),
        ({"id": IDS, "north": A, "pulse": np.arange(N) // 3 + 60}, ['"pulse"', "--columns"]),
        (
            {"id": IDS, "x": RANDOM.random(N), "y": RANDOM.random(N)},
            ["measurements or memberships", "treevote cluster"],
        ),
        ({"id": IDS, "p": (A == 0) * 1, "q": (A == 1) * 1, "r": (A == 2) * 1}, ["memberships of one clustering"]),
        ({"cluster": A, "left": IDS, "right": [f"x{n}" for n in range(N)]}, ['"left" and "right"', "--id-column"]),
        ({"x": np.arange(N) / 7, "y": np.arange(N) / 9, "class": A}, ["known classes", "treevote cluster"]),
        ({"id": IDS, "pulse": np.arange(N) + 60, "class": A}, ["known classes", "treevote cluster"]),
        ({"": range(N), "id": range(N)}, ["no column of labels"]),
        ({"id": IDS}, ["no column of labels"]),
        ({"thing": IDS}, ["no column of labels"]),
    ],
    ids=lambda value: ",".join(value),
)
def test_columns_of_doubtful_role_are_listed_with_the_option_that_settles_it(columns, parts, refusal):
    message = refusal(table(**columns))
    assert [part for part in parts if part not in message] == []


@pytest.mark.parametrize("counter", ["", "Unnamed: 0", "index", "Row", "No."])
def test_row_numbers_never_win_over_another_column_that_could_hold_the_ids(counter, load, refusal):
    assert load(table(**{counter: np.arange(N) * 2}, thing=IDS, cluster=A)).ensemble.ids.texts()[0] == "obj-0"
    assert "--id-column" in refusal(table(**{counter: range(N)}, serial=RANDOM.permutation(N), cluster=A))


@pytest.mark.parametrize("header", ["", "id,cluster\n", "name,cluster\n", "Ding,Gruppe\n"])
@pytest.mark.parametrize("n_objects", [6, N])
@pytest.mark.parametrize("n_copies", [2, 3])
@pytest.mark.parametrize("header_again", [False, True])
def test_an_export_that_was_appended_again_is_still_joined_by_id(header, n_objects, n_copies, header_again, groups):
    rows = "".join(f"{name},{n % 2}\n" for n, name in enumerate(IDS[:n_objects]))
    expected = sorted(" ".join(sorted(IDS[first:n_objects:2])) for first in (0, 1))
    assert groups(header + rows + (header * header_again + rows) * (n_copies - 1)) == [expected]


def test_an_appended_export_may_have_grown_or_been_sorted(load):
    frame = pd.DataFrame({"thing": IDS, "north": A, "south": B})
    for twice in (pd.concat([frame[:50], frame, frame]), pd.concat([frame, frame]).sort_values("thing")):
        for text in (twice.to_csv(index=False), twice.reset_index(drop=True).to_csv()):
            ensemble = load(text).ensemble
            assert (ensemble.names, sorted(ensemble.ids.texts())) == (["north", "south"], sorted(IDS))


def test_clusters_named_after_a_member_are_labels_however_small(groups):
    text = "".join(f"P{n - (n in (1, 7)):02}\tP{n:02}\n" for n in range(N))
    [clusters] = groups(text)
    assert (len(clusters), [cluster for cluster in clusters if " " in cluster]) == (N - 2, ["P00 P01", "P06 P07"])


@pytest.mark.parametrize("separator", ["\t", " ", ","])
@pytest.mark.parametrize("named", [False, True])
def test_lines_that_list_clusters_are_read_as_such(separator, named, groups):
    clusters = [IDS[:30], IDS[30:49], IDS[49:]]
    text = "".join(separator.join([f"module{n}"] * named + ids) + "\n" for n, ids in enumerate(clusters))
    assert groups(text) == [sorted(" ".join(sorted(ids)) for ids in clusters)]


def test_a_node_that_labelled_nothing_still_reads(groups):
    assert groups("id,cluster\na,NA\nb,\n", "id,cluster\na,1\nb,1\n") == [[], ["a b"]]


def test_options_choose_columns_by_name_case_pattern_or_place(load, refusal):
    text = table(left=IDS, right=[f"x{n}" for n in range(N)], c1=A, c2=B, sex=C)
    assert load(text, id_column="RIGHT", columns=["c*"]).ensemble.ids.texts()[0] == "x0"
    assert load(text, id_column="1", columns=["c1,sex"]).ensemble.names == ["c1", "sex"]
    assert load(text, id_column="none", columns=["3", "4"]).ensemble.ids is None
    assert load(text, columns=["*"], id_column="left").ensemble.names == ["right", "c1", "c2", "sex"]
    assert "--columns c3 is given, and no file has" in refusal(text, columns=["c1,c3"])
    assert '--id-column key must name one of its columns: "left"' in refusal(text, id_column="key")


def test_a_table_of_features_with_one_column_of_labels_gives_that_column(groups):
    rows = ['"comu";"descriz";"group";"size";"share"']
    rows += [f'{n + 2};"Forlì {chr(65 + n % 26)}{chr(97 + n // 26)}   ";{n % 2};{n * n + 90};{n},25' for n in range(30)]
    expected = sorted(" ".join(sorted(map(str, range(first, 32, 2)))) for first in (2, 3))
    assert groups("\n".join(rows).encode("latin-1")) == [expected]


def test_known_classes_do_not_vote_and_the_notes_say_so(load):
    loaded = load(table(c1=A, c2=B, **{"class": C}))
    assert loaded.ensemble.names == ["c1", "c2"]
    assert '"class" looks like the known classes, so it does not vote' in loaded.notes[0]
    assert load(table(c1=A, c2=B, **{"class": C}), columns=["*"]).ensemble.names == ["c1", "c2", "class"]


def test_a_table_with_a_column_per_cluster_needs_its_option(groups, refusal):
    text = '"","c1","c3"\n"1","g1","g4,g5"\n"2","g2","g6"\n"3","g3",NA\n'
    assert "--wide-by-cluster" in refusal(text)
    assert "--wide-by-cluster" in refusal("left,right\n1,4\n2,5\n3,\n")
    assert groups(text, wide_by_cluster=True) == [["g1 g2 g3", "g4,g5 g6"]]
    assert '"g1" is listed in both column "a" and column "b"' in refusal("a,b\ng1,g2\ng3,g1\n", wide_by_cluster=True)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1\n1\n2\n", ["0 1", "2"]),
        ("0\n1\n0\n", ["0 2", "1"]),
        ("cluster\n1\n1\n2\n", ["0 1", "2"]),
        ("x\n1\n1\n2\n", ["0 1", "2"]),
        ("Results of March\n\ncluster\n1\n1\n2\n", ["0 1", "2"]),
        ("x\nA\nA\nB\n", ["0 1", "2"]),
        ("red\nblue\nred\nblue\n", ["0 2", "1 3"]),
        ("label\nT cell\nB cell\nT cell\nB cell\n", ["0 2", "1 3"]),
        ("Cluster A\nCluster B\nCluster B\nCluster C\nCluster C\n", ["0", "1 2", "3 4"]),
        ("noise\n1\n1\nnoise\n2\n", ["0 3", "1 2", "4"]),
        ("NA\n1\n1\n", ["1 2"]),
        ('cluster\n""\n1\n\n1\n2\n', ["1 3", "4"]),
        ("1.000000000000000000e+00\n1.000000000000000000e+00\n2.000000000000000000e+00\n", ["0 1", "2"]),
        (",0\n0,2\n1,2\n2,0\n", ["0 1", "2"]),
        ("0,1\n1,0\n2,0\n3,1\n", ["0 3", "1 2"]),
        ("0,1\n0,5\n1,5\n2,6\n3,6\n4,6\n5,5\n", ["0 1 5", "2 3 4"]),
        ("0,1\na,5\nb,5\nc,6\n", ["a b", "c"]),
        ("a,x\nb,y\nc,y\n", ["a", "b c"]),
        ("a,0\nb,1\n", ["a", "b"]),
        ("id,cluster\nN,x\n70,1\n79,1\n", ["70 79", "N"]),
        ("id,cluster\na,x\nb,y\n", ["a", "b"]),
        ("sample_1,noise\nsample_2,1\nsample_3,1\n", ["sample_1", "sample_2 sample_3"]),
        ("S_1,b.0\ns_2,b.1\ns_3,b.1\n", ["S_1", "s_2 s_3"]),
        ('"cluster",""\n1,a\n1,b\n2,c\n', ["a b", "c"]),
        ("#1,0\n#2,1\n#3,0\n", ["#1 #3", "#2"]),
        ("id,cluster\nname,1\nid2,1\ntotal,3\n", ["id2 name", "total"]),
        ("id,cluster\na,1.1\nb,1.10\nc,1.1\n", ["a c", "b"]),
    ],
)
def test_the_first_row_is_a_header_only_when_it_is_not_data(text, expected, groups):
    assert groups(text) == [expected]


def test_the_numbers_that_pandas_gives_columns_are_not_an_object(load, refusal):
    wide = pd.DataFrame(np.column_stack([A, B, C, A, B]))
    assert load(wide.to_csv(index=False)).ensemble.n_objects == N
    narrow = wide.iloc[:, :3].to_csv(index=False)
    assert "--header or --no-header" in refusal(narrow)
    assert load(narrow, header=True).ensemble.n_objects == N
    assert load(narrow, header=False).ensemble.n_objects == N + 1


def test_lone_columns_that_all_start_with_0_are_questioned_unless_the_zeros_agree(load, refusal):
    assert "--header or --no-header" in refusal(*(pd.Series((A + n) % 3).to_csv(index=False) for n in range(3)))
    assert load(*["\n".join(map(str, [0, *A]))] * 3).ensemble.n_objects == N + 1


def test_a_header_that_looks_like_its_labels_is_questioned(refusal):
    assert "--header or --no-header" in refusal("c1,c2\nc1,c1\nc2,c2\nc2,c2\n")


def test_a_first_object_without_a_label_is_not_a_title(load):
    assert load("id,cluster\nash,\nelm,1\noak,2\n").ensemble.ids.texts() == ["ash", "elm", "oak"]


def test_a_first_row_taken_for_a_header_is_caught_by_another_file(refusal):
    assert "--no-header" in refusal("alice,red\nbob,blue\ncarol,blue\n", "bob,1\nalice,2\ncarol,1\n")


def test_what_numpy_saves_is_read_as_a_column_per_clustering(save, load):
    text = io.StringIO()
    np.savetxt(text, np.column_stack([A, B]), header="north south")
    ensemble = load(save(text.getvalue(), "labels.txt")).ensemble
    assert (ensemble.names, ensemble.n_objects) == (["north", "south"], N)


@pytest.mark.parametrize(
    ("labels", "missing", "expected"),
    [
        ("1,,NA,NaN,1", None, ["0 4"]),
        ("0,-1,1,-1.0,0", None, ["0 4", "2"]),
        ("1,-1,1,-1,1", None, ["0 2 4", "1 3"]),
        ("0,-1,NA,,0", [""], ["0 4", "1", "2"]),
        ("0,-1,?,0.0,NA", ["0,?"], ["1", "4"]),
        ("None,null,None,a,A", None, ["0 2", "1", "3", "4"]),
    ],
)
def test_missing_labels_follow_the_default_marks_or_the_users(labels, missing, expected, groups):
    text = "id,cluster\n" + "".join(f"{n},{label}\n" for n, label in enumerate(labels.split(",")))
    assert groups(text, missing=missing) == [expected]


def test_labels_that_may_be_slips_are_pointed_out(load, refusal):
    assert '"?" counts as a cluster' in load("id,cluster\na,1\nb,?\nc,2\n").notes[0]
    assert '"T cell" and "t cell" count as two' in load("id,cluster\na,T cell\nb,t cell\nc,T cell\n").notes[0]
    assert 'line 3: column "cluster" holds the spreadsheet error #REF!' in refusal("id,cluster\na,1\nb,#REF!\nc,2\n")
