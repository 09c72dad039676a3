import numpy as np
import pandas as pd
import pytest

from treevote.errors import InputError
from treevote.files.cells.options import ReadOptions
from treevote.files.inputs.features import read_features

VALUES = [[1.5, 1200.0], [np.nan, 7.0], [-0.125, 9.0]]


@pytest.mark.parametrize(
    "text",
    [
        "id,x,y\nc,-0.125,9\na,1.5,1200\nb,,7\n",
        "a,1.5,1200\nb,NA,7\nc,-0.125,9\n",
        "Log of March\n\nID;x;y\n;(m);(lux)\na;1,5;1.200\nb;;7\nc;-0,125;9\n",
        ",x,id,y,class,Remarks\n0,1.5,a,1200,1,ok\n1,,b,7,2,ok\n2,-0.125,c,9,1,redo\n",
    ],
)
def test_features_come_in_the_order_of_their_ids_however_they_are_saved(text, save):
    features = read_features(save(text), ReadOptions())
    assert features.ids.texts() == ["a", "b", "c"]
    np.testing.assert_array_equal(features.values, VALUES)


def test_features_without_ids_keep_their_rows(tmp_path):
    values = np.random.default_rng(0).random((30, 3)).round(4)
    np.save(tmp_path / "f.npy", values)
    np.savetxt(tmp_path / "f.txt", values)
    pd.DataFrame(values).to_csv(tmp_path / "f.csv", index=False)
    pd.DataFrame(values).to_parquet(tmp_path / "f.parquet")
    for path in tmp_path.iterdir():
        features = read_features(path, ReadOptions())
        assert features.ids is None
        np.testing.assert_allclose(features.values, values)


def test_a_column_that_cannot_be_used_is_named_and_can_be_passed_over(save):
    path = save("id,x,colour\na,1.5,red\nb,2.5,red\nc,3.5,blue\n")
    with pytest.raises(InputError, match='column "colour" holds text'):
        read_features(path, ReadOptions())
    assert read_features(path, ReadOptions(columns=["x"])).values.tolist() == [[1.5], [2.5], [3.5]]


def test_a_bad_cell_is_placed_but_not_repeated(save):
    path = save("id,x\na,1.5\nb,<0.731\nc,3.5\n")
    with pytest.raises(InputError, match='line 3: column "x"') as caught:
        read_features(path, ReadOptions())
    assert "731" not in str(caught.value).removeprefix(str(path))
    assert np.isnan(read_features(path, ReadOptions(missing=["<0.731"])).values[1, 0])


def test_whole_numbers_that_all_differ_are_not_guessed_to_be_ids(save):
    path = save("tag,x\n" + "".join(f"{n * n + 50},{n}.5\n" for n in range(30)))
    with pytest.raises(InputError, match="--id-column 1 or --id-column none"):
        read_features(path, ReadOptions())
    assert read_features(path, ReadOptions(id_column="none")).values.shape == (30, 2)


def test_text_that_could_be_a_reading_is_not_guessed_to_be_ids(save):
    path = save("tag,x\n" + "".join(f"{n}A,{n}.5\n" for n in range(30)))
    with pytest.raises(InputError, match="--id-column 1 or --id-column none"):
        read_features(path, ReadOptions())
    assert read_features(path, ReadOptions(id_column="1")).ids.at(0) == "0A"


def test_a_counter_a_sentinel_and_a_failed_reading_are_no_measurements(save):
    features = read_features(save("id,record,x\na,7,1.5\nb,8,-999.00\nc,9,---\n"), ReadOptions())
    np.testing.assert_array_equal(features.values, [[1.5], [np.nan], [np.nan]])
