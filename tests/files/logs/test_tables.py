from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from treevote.errors import InputError
from treevote.files.cells.options import ReadOptions
from treevote.files.cells.typed import table_of
from treevote.files.logs.options import LogOptions
from treevote.files.logs.view import read_view

VALUES = [[1.5, 1200.0], [np.nan, 7.0], [-0.125, 9.0]]


def read_features(path, reading, recipe=b""):
    return read_view(path, reading, LogOptions(), None, recipe)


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
    path = save("id,x,colour\n" + "".join(f"p{n:02},{n}.5,shade {chr(97 + n % 20)}\n" for n in range(40)))
    with pytest.raises(InputError, match='column "colour" holds text'):
        read_features(path, ReadOptions())
    assert read_features(path, ReadOptions(columns=["x"])).names == ["x"]


def test_a_frame_with_no_rows_is_refused():
    with pytest.raises(InputError, match="no rows"):
        read_features(table_of(pd.DataFrame({"x": []}), Path("frame")), ReadOptions())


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


def test_a_column_of_a_few_categories_gives_a_share_for_each_and_keeps_them_for_new_rows(save):
    features = read_features(save("id,x,shift\na,1.5,late\nb,2.5,late\nc,3.5,early\nd,4.5,NA\n"), ReadOptions())
    assert [(each.name, each.figure) for each in features.columns[1:]] == [
        ("shift = early", "share"),
        ("shift = late", "share"),
    ]
    np.testing.assert_array_equal(features.values[:, 1:], [[0, 1], [0, 1], [1, 0], [np.nan, np.nan]])
    later = read_features(save("id,shift,x\ne,late,5.5\nf,night,6.5\n"), ReadOptions(), features.recipe)
    np.testing.assert_array_equal(later.values, [[5.5, 0, 1], [6.5, 0, 0]])


def test_a_surveys_codes_and_a_sensors_sentinel_are_empty_cells_but_a_long_tail_is_not(save):
    answers = np.array([1, 2, 3, 4, 5] * 8 + [98, 99] * 3)
    frame = pd.DataFrame(
        {"q": answers, "t": np.r_[-127, np.arange(45) % 7 + 0.5], "n": np.where(answers < 5, 0, answers)}
    )
    frame.loc[:3, "n"], frame["lux"] = [1, 2, 3, 4], np.r_[999, np.arange(45) * 20.5]
    features = read_features(save(frame.to_csv(index=False)), ReadOptions(id_column="none"))
    assert np.isnan(features.values).sum(axis=0).tolist() == [6, 1, 0, 0]
    kept = read_features(save(frame.to_csv(index=False)), ReadOptions(id_column="none", missing=["NA"]))
    assert not np.isnan(kept.values).any()


def test_a_failed_reading_far_down_a_table_is_an_empty_cell(save):
    path = save("id,x\n" + "".join(f"p{n:04},{n}.5\n" for n in range(900)) + "q9999,---\n")
    assert np.isnan(read_features(path, ReadOptions()).values[:, 0]).nonzero()[0].tolist() == [900]


def test_a_code_that_one_question_repeats_counts_once_in_another(save):
    frame = pd.DataFrame({"a": [1, 2, 3, 4, 5] * 4 + [99] * 3, "b": [99] + [1, 2, 3, 4] * 5 + [2, 2]})
    features = read_features(save(frame.to_csv(index=False)), ReadOptions(id_column="none"))
    assert np.isnan(features.values).sum(axis=0).tolist() == [3, 1]
