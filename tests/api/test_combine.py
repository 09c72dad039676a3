import itertools

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import treevote

THREE = [[0, 0, 0, 1, 1, 2], [5, 5, 5, 7, 7, 9], [1, 1, 0, 0, 0, 2]]
AGREED = [0, 0, 0, 1, 1, 2]


@pytest.mark.parametrize(
    "clusterings",
    [
        THREE,
        np.array(THREE),
        np.array(THREE, float),
        np.array(THREE).astype(str),
        (tuple(row) for row in THREE),
        dict(zip("abc", THREE, strict=True)),
        pd.DataFrame(np.array(THREE).T),
        pd.DataFrame(np.array(THREE).T).astype("category"),
        pd.DataFrame(np.array(THREE).T, columns=["same"] * 3).astype("Int64"),
        [[label * 10**12 - 7 for label in row] for row in THREE],
    ],
)
def test_every_container_gives_the_same_consensus(clusterings):
    result = treevote.combine(clusterings)
    assert result.labels.tolist() == AGREED
    assert result.objective == 2
    assert result.confidence == pytest.approx([1, 1, 2 / 3, 1, 1, 1])
    assert result.memberships[2] == pytest.approx([2 / 3, 1 / 3, 0])


@pytest.mark.parametrize("gap", [None, np.nan, pd.NA])
@pytest.mark.parametrize("names", [(0, 1), ("x", "y")])
def test_an_object_that_nobody_labelled_has_no_cluster(gap, names):
    a, b = names
    result = treevote.combine([[a, a, gap, b, gap], [b, b, b, a, gap]])
    assert result.labels.tolist() == [0, 0, 0, 1, -1]
    assert np.isnan(result.confidence[4])
    assert result.memberships.sum(axis=1).tolist() == [1, 1, 1, 1, 0]


@pytest.mark.parametrize("convert", [list, np.array, lambda labels: np.array(labels, float), pd.Series])
@pytest.mark.parametrize(
    ("labels", "missing", "expected"),
    [
        ([0, 0, 1, -1], None, [0, 0, 1, -1]),
        ([1, 1, -1, 1], None, [0, 0, 1, 0]),
        ([0, 0, 1, -1], [], [0, 0, 1, 2]),
        ([1, 1, -1, 2], -1, [0, 0, -1, 1]),
        ([0, 0, 1, -1], 0, [-1, -1, 0, 1]),
    ],
)
def test_minus_one_is_noise_only_beside_zero(convert, labels, missing, expected):
    assert treevote.combine([convert(labels)], missing=missing).labels.tolist() == expected


def test_series_are_joined_by_index_not_position():
    first = pd.Series([0, 0, 1, 1], list("abcd"))
    second = pd.Series(["p", "q", "p", "q", "p"], list("dacbe"))
    result = treevote.combine({"first": first, "second": second})
    assert dict(zip(result.ids, result.labels, strict=True)) == {"a": 1, "b": 1, "c": 0, "d": 0, "e": 0}


def test_shuffling_a_frames_rows_never_changes_an_objects_cluster():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.integers(4, size=(300, 5)), [f"o{row}" for row in range(300)])
    shuffled = frame.sample(frac=1, random_state=1)
    expected = pd.Series(treevote.combine(frame, 4).labels, frame.index)
    assert treevote.combine(shuffled, 4).labels.tolist() == expected[shuffled.index].tolist()


@pytest.mark.parametrize("weights", [[1, 1, 5], {2: 5}, np.array([0, 0, 0.1])])
def test_a_node_that_outweighs_the_rest_has_its_way(weights):
    assert treevote.combine(THREE, weights=weights).labels.tolist() == [1, 1, 0, 0, 0, 2]


async def test_it_works_inside_a_running_event_loop():
    assert treevote.combine(THREE).labels.tolist() == AGREED


def test_certify_takes_a_result_or_any_labels():
    result = treevote.combine(THREE)
    for consensus in (result, result.labels, list("xxxyyz")):
        certificate = treevote.certify(THREE, consensus)
        assert (certificate.objective, certificate.lower_bound, certificate.gap) == (2, 2, 0)
    frame = pd.DataFrame(np.array(THREE).T, list("fedcba"))
    assert treevote.certify(frame, pd.Series(AGREED, frame.index).sort_index()).objective == 2


def test_the_objective_is_definition_1_in_the_users_weights():
    clusterings, weights = np.random.default_rng(1).integers(3, size=(4, 30)), [0.5, 1, 2, 1.5]
    result = treevote.combine(clusterings, 3, weights=weights)
    parted = [
        min((np.array(names)[each] != result.labels).sum() for names in itertools.permutations(range(3)))
        for each in clusterings
    ]
    assert result.objective == 2 * np.dot(weights, parted)


@pytest.mark.parametrize(
    ("clusterings", "options", "cause"),
    [
        ([], {}, "no clusterings"),
        ([[], []], {}, "no objects"),
        ([0, 1, 1], {}, "not a vector"),
        (np.array([0, 1, 1]), {}, "not one label per object"),
        ("labels.csv", {}, "not a str"),
        ([[0, 1], [0, 1, 1]], {}, "has 3 labels, but the first clustering has 2"),
        ([[[0], [1]]], {}, "integers or text"),
        ([[None, None]], {}, "Every label is missing"),
        ([[0.25, 0.5, 0.75]], {}, "fractions"),
        (np.zeros((30_000, 3), int), {}, "transposed"),
        ([np.arange(5_000)], {}, "5,000 clusters"),
        (THREE, {"k": 0}, "k must be from 1"),
        (THREE, {"k": 2.5}, "whole number"),
        (THREE, {"k": 7}, "cannot tell 7 clusters apart"),
        (THREE, {"method": "best"}, "no method 'best'"),
        (THREE, {"weights": [1, 2]}, "2 weights for 3"),
        (THREE, {"weights": [1, -2, 1]}, "weight of 1 is -2"),
        (THREE, {"weights": [0, 0, 0]}, "weight zero"),
        (THREE, {"weights": {"x": 1}}, "no clustering has that key"),
        ([[0, 1, None, None], [None, None, 0, 1]], {}, "in common"),
        ([[0, 1, None, None]] * 2 + [[None, None, 0, 1]] * 2, {}, "no objects in common"),
    ],
)
def test_bad_input_gets_an_error_that_names_the_cause(clusterings, options, cause):
    with pytest.raises(treevote.InputError, match=cause):
        treevote.combine(clusterings, **options)


IDS = [f"o{n}" for n in range(30, 0, -1)]
TRUTH = [0] * 15 + [1] * 10 + [2] * 5
WIDE = {
    name: [f"{name}{(label + (row == node)) % 3}" for row, label in enumerate(TRUTH)] for node, name in enumerate("abc")
}
LONG = pd.DataFrame({"item": IDS, **WIDE}).melt("item", var_name="worker", value_name="label")


@pytest.mark.parametrize(
    "clusterings",
    [
        *(make({"id": IDS, **WIDE}) for make in (pd.DataFrame, pl.DataFrame, pa.table)),
        pl.DataFrame({**WIDE, "barcode": IDS}).cast({"a": pl.Categorical}),
        pa.Table.from_pandas(pd.DataFrame(WIDE, IDS)),
        {name: dict(zip(IDS, labels, strict=True)) for name, labels in WIDE.items()},
        {
            "a": pd.Series(WIDE["a"], IDS),
            "b": dict(zip(IDS[::-1], WIDE["b"][::-1], strict=True)),
            "c": dict(zip(IDS[:-1], WIDE["c"], strict=False)),
        },
        LONG,
        LONG.set_index(["item", "worker"]),
        LONG.drop([40, 80]).reset_index(names="id"),
        pl.DataFrame(LONG.to_dict("list")),
        pa.table(LONG.to_dict("list")),
    ],
    ids=lambda each: type(each).__name__,
)
def test_tables_and_mappings_bring_their_ids(clusterings):
    result = treevote.combine(clusterings, 3)
    assert (list(result.ids), result.labels.tolist(), sorted(result.agreement)) == (IDS, TRUTH, ["a", "b", "c"])


@pytest.mark.parametrize("make", [pl.Series, pa.array, lambda labels: pa.chunked_array([labels[:2], labels[2:]])])
def test_nulls_and_noise_in_an_arrow_column_are_missing(make):
    assert treevote.combine([make([0, 0, None, 1, -1])]).labels.tolist() == [0, 0, -1, 1, -1]


def test_a_doubtful_long_table_is_settled_by_its_advice():
    vague = LONG.set_axis(["p", "q", "label"], axis=1)
    with pytest.raises(treevote.InputError, match="long=False"):
        treevote.combine(vague)
    assert treevote.combine(vague, 3, long=("p", "q", "label")).labels.tolist() == TRUTH
    assert len(treevote.combine(vague, 3, long=False).labels) == len(LONG)


def test_respelt_ids_and_a_forgotten_weight_are_refused():
    with pytest.raises(treevote.InputError, match="spell their ids in different ways"):
        treevote.combine([dict(zip(IDS, TRUTH, strict=True)), dict(zip(map(str.upper, IDS), TRUTH, strict=True))])
    with pytest.raises(treevote.InputError, match="one type"):
        treevote.combine([{1: 0, 2: 1}, {"1": 0, "2": 1}])
    with pytest.raises(treevote.InputError, match='do not list "c"'):
        treevote.combine(WIDE, weights={"a": 0.2, "b": 0.1})


def test_an_earlier_result_of_any_form_keeps_its_numbers(tmp_path):
    frame, numbers = pd.DataFrame(WIDE, IDS), [[7, 2, 4][label] for label in TRUTH]
    earlier = treevote.combine(frame, 3, align_to=numbers)
    named = earlier.to_frame().assign(name=[{7: "oak"}.get(number) for number in numbers])
    named.to_csv(tmp_path / "earlier.csv")
    for form in (earlier, named["cluster"], named["cluster"].to_dict(), named, tmp_path / "earlier.csv"):
        result = treevote.combine(frame[::-1], 3, align_to=form)
        assert (result.labels.tolist(), result.clusters) == (numbers[::-1], [2, 4, 7])
    assert result.names == {7: "oak"}
    assert result.to_frame().loc["o25"].tolist() == [7, 1.0, "oak"]
    assert treevote.combine(frame, 3, align_to={"o30": 1, "o25": 1, "o10": 0, "gone": 5}).labels[-1] == 6
    with pytest.raises(treevote.InputError, match="other objects"):
        treevote.combine(frame, align_to={"x": 0})


def test_a_result_shows_itself_as_a_page_and_in_a_notebook(tmp_path):
    result = treevote.combine(pd.DataFrame({"<b>": WIDE["a"], "<i>": WIDE["a"], "c": WIDE["c"]}, IDS), 3)
    for _ in range(2):
        result.report(tmp_path / "page.html")
    assert "3 clusters of 30 objects" in (tmp_path / "page.html").read_text()
    assert "<code>o30</code>" in (tmp_path / "page.html").read_text()
    assert "<td>14</td>" in result._repr_html_()
    assert "&lt;i&gt;" in result._repr_html_()
    (tmp_path / "page.html").write_text("mine")
    with pytest.raises(treevote.InputError, match="force=True"):
        result.report(tmp_path / "page.html")


def test_a_tables_voters_and_ids_can_be_named():
    frame = pd.DataFrame({"who": list("abcd"), "one": [0, 0, 1, 1], "two": [0, 0, 1, 1], "three": [0, 1, 0, 1]})
    result = treevote.combine(frame, columns=["one", "two"], id_column="who")
    assert (list(result.agreement), list(result.ids)) == (["one", "two"], list("abcd"))
    assert treevote.certify(frame, result.labels, columns=["one", "two"], id_column="who").objective == 0


def test_a_result_is_certified_by_id_whatever_the_order_of_the_rows():
    table = pd.DataFrame(np.array(THREE).T, list("uvwxyz"))
    result, shuffled = treevote.combine(table), table.iloc[[5, 0, 3, 1, 4, 2]]
    assert treevote.certify(shuffled, result).objective == treevote.certify(THREE, AGREED).objective
    assert treevote.certify(THREE, result).objective == result.objective
    with pytest.raises(ValueError, match="none of the clusterings' ids"):
        treevote.certify(table.set_axis(list("abcdef")), result)


@pytest.mark.parametrize("names", [["leiden", "kmeans"], ["cluster1", "cluster2"]])
@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame, pa.table])
def test_subclusters_vote_in_a_table_as_in_its_file(names, table):
    labels = [1.1, 1.1, 1.1, 1.2, 1.2, 2.0]
    assert treevote.combine(table(dict.fromkeys(names, labels))).labels.tolist() == AGREED
    with pytest.raises(ValueError, match="measurements"):
        treevote.combine(table({"x1": labels, "x2": labels}))
