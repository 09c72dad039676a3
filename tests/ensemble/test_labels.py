import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from treevote.ensemble.labels import to_clustering
from treevote.errors import InputError


@pytest.mark.parametrize("form", [list, np.array, pd.Series, lambda each: np.array(each, float), pd.array])
@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([0, 1, -1], [1, 2, 0]),
        ([1, 2, -1], [1, 2, 0]),
        ([0, -1, -2, -3, 1], [1, 0, 0, 0, 2]),
        ([-1, -1], [0, 0]),
        ([0, -1], [1, 0]),
        ([70_000, -1], [1, 0]),
        ([1, -1, 1], [1, 2, 1]),
        ([-4, -3, -1, 0], [1, 2, 3, 4]),
    ],
)
def test_scikit_learns_marks_are_no_label_unless_they_are_plainly_names(form, values, expected):
    assert to_clustering(form(values)).labels.tolist() == expected


@pytest.mark.parametrize(
    "values",
    [
        np.ma.array([7, 7, 5, 7], mask=[0, 1, 0, 0]),
        np.ma.array([1, 0.5, -1, 1], mask=[0, 1, 0, 0]),
        np.ma.array(["a", "c", "b", "a"], mask=[0, 1, 0, 0]),
        ["a", None, "b", "a"],
        ["a", float("nan"), "b", "a"],
        np.array([3, np.nan, 4, 3]),
        pd.Series(["a", None, "b", "a"], dtype="string"),
        pd.Series(["a", None, "b", "a"], dtype="category"),
        pd.Series([2**60, None, 2**60 + 1, 2**60], dtype="Int64"),
        pd.Series(pd.to_datetime(["2020-01-01", None, "2021-01-01", "2020-01-01"])),
    ],
)
def test_nulls_and_masked_entries_are_no_label(values):
    assert to_clustering(values).labels.tolist() == [1, 0, 2, 1]


def test_given_marks_replace_the_rule():
    assert to_clustering([0, -1, 9], missing=[9]).labels.tolist() == [1, 2, 0]


@pytest.mark.parametrize(("values", "cause"), [([0.5, 1], "fractions"), ([[1], [2]], "integers or text")])
def test_what_is_no_label_is_refused(values, cause):
    with pytest.raises(InputError, match=cause):
        to_clustering(values)


def test_text_labels_do_not_load_pandas():
    program = "from treevote.ensemble.labels import *; to_clustering(['a']); import sys; exit('pandas' in sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True)
