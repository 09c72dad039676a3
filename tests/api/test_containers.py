"""A frame is read as its file is."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from treevote.api.containers import read_clusterings
from treevote.errors import InputError
from treevote.files.cells.options import ReadOptions
from treevote.files.inputs.ensemble import read_ensemble

RANDOM = np.random.default_rng(0)
A, B, C = RANDOM.integers(0, 3, (3, 60))
IDS = [f"o{n}" for n in RANDOM.permutation(60)]
AGES = RANDOM.integers(30, 40, 60)


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, lambda columns: pd.DataFrame(columns).set_index("id")])
@pytest.mark.parametrize(
    ("columns", "voters"),
    [
        ({"kmeans": A, "ward": B, "class": C, "age": AGES}, ["kmeans", "ward"]),
        ({"north": A, "south": B, "confidence": RANDOM.random(60)}, ["north", "south"]),
        ({"Degree": AGES - 29, "modularity_class": A, "kmeans": A}, ["modularity_class", "kmeans"]),
    ],
)
def test_a_frame_has_the_voters_of_its_file(make, columns, voters, tmp_path):
    pd.DataFrame({"id": IDS, **columns}).to_csv(tmp_path / "a.csv", index=False)
    filed = read_ensemble([tmp_path / "a.csv"], ReadOptions()).ensemble
    given = read_clusterings(make({"id": IDS, **columns}), None)
    assert given.keys == filed.names == voters
    assert list(given.ids) == IDS
    assert [each.digest for each in given.clusterings] == [each.digest for each in filed.clusterings]


def test_a_doubtful_column_of_a_frame_is_settled_by_naming_the_voters():
    frame = pd.DataFrame({"id": IDS, "kmeans": A, "mine": A})
    with pytest.raises(InputError, match="could hold a clustering or something else"):
        read_clusterings(frame, None)
    assert read_clusterings(frame, None, columns="*").keys == ["kmeans", "mine"]
    assert read_clusterings(frame, None, columns=["mine"]).keys == ["mine"]
