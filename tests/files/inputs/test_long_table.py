"""Tables with a row for each object and node."""

import numpy as np
import pandas as pd
import pytest

RANDOM = np.random.default_rng(0)
WIDE = pd.DataFrame(RANDOM.choice(["cat", "dog", "owl"], (40, 4)), [f"t{n}" for n in range(40)], list("wxyz"))
FULL = WIDE.reset_index(names="item").melt("item", var_name="worker", value_name="label")
SPARSE = FULL.drop([n + 40 * ((n + step) % 4) for n in range(40) for step in range(2)])


def clusters(long):
    return [
        sorted(" ".join(sorted(rows["item"])) for _, rows in own.groupby("label")) for _, own in long.groupby("worker")
    ]


FORMS = {
    "named": lambda long: long.to_csv(index=False),
    "in another order": lambda long: long[["worker", "label", "item"]].to_csv(index=False),
    "no header": lambda long: long.to_csv(index=False, header=False),
    "unknown name for the nodes": lambda long: long.to_csv(index=False, header=["id", "who", "label"]),
    "row id": lambda long: long.to_csv(index_label="id", header=["item_id", "annotator_id", "label"]),
    "pandas index": lambda long: long.to_csv(),
    "further columns": lambda long: long.assign(seconds=np.arange(len(long)) / 7, notes="ok").to_csv(index=False),
    "appended twice": lambda long: 2 * long.to_csv(index=False),
}


@pytest.mark.parametrize("long", [FULL, SPARSE], ids=["full", "sparse"])
@pytest.mark.parametrize("form", FORMS)
def test_each_node_is_a_clustering(form, long, groups, load):
    assert groups(FORMS[form](long)) == clusters(long)
    assert load(FORMS[form](long)).ensemble.names == list("wxyz")


def test_a_few_rows_are_enough_where_the_names_say_so(groups):
    assert groups("id,annotator_id,item_id,label\n1,7,1,x\n2,7,2,x\n3,8,1,x\n4,8,2,y\n") == [["1 2"], ["1", "2"]]


def test_a_node_that_contradicts_itself_has_no_label_there(groups, load):
    text = "item,worker,label\na,w,1\nb,w,1\nb,w,2\na,w,1.0\na,x,1\nb,x,1\n"
    assert groups(text) == [["a"], ["a b"]]
    assert "two labels (1 in all)" in load(text).notes[1]


def test_a_column_of_known_classes_is_gathered_by_object(load):
    loaded = load("item,worker,label,gold\na,w,1,\nb,w,1,q\nc,w,2,q\na,x,1,p\nb,x,2,\n", truth="gold")
    assert (loaded.ensemble.names, loaded.truth.labels.tolist()) == (["w", "x"], [1, 2, 2])


def test_one_label_for_each_object_is_no_long_table(load):
    text = "id,annotator,label\n" + "".join(f"o{n},{'pq'[n % 2]},{n % 3}\n" for n in range(40))
    assert (len(load(text).ensemble.names), load(text).ensemble.n_objects) == (1, 40)
