"""Known classes, from a column or a file, for objects and for windows."""

import numpy as np
import pandas as pd
import pytest

from treevote.ensemble.ids import Ids
from treevote.ensemble.windows import window_ids
from treevote.errors import InputError
from treevote.files.cells.options import ReadOptions
from treevote.files.cells.typed import table_of
from treevote.files.logs.options import LogOptions
from treevote.files.truth import read_examples, read_truth

UTC = LogOptions(timezone="UTC")
EIGHT_MS = int(pd.Timestamp("2026-03-14 08:00Z").timestamp()) * 1_000
MINUTES = window_ids(EIGHT_MS // 60_000 + np.arange(6), 60_000)


def names(classes):
    return "".join(["-", *classes.names][label] for label in classes.labels)


def of_windows(spec, **options):
    return names(read_truth(spec, MINUTES, len(MINUTES), window_ms=60_000, log=UTC, **options))


def log(classes, step_s, header="time,door,class"):
    times = pd.date_range("2026-03-14 08:00", periods=len(classes), freq=f"{step_s}s")
    return "\n".join(
        [header, *(f"{t},{n % 2},{c.strip()}" for n, (t, c) in enumerate(zip(times, classes, strict=True)))]
    )


def minutes(stretches):
    return [(each.name, (each.since_ms - EIGHT_MS) / 60_000, (each.until_ms - EIGHT_MS) / 60_000) for each in stretches]


def test_a_windows_class_is_its_commonest_and_a_tie_goes_to_the_first(save):
    path = save(log("abbbba" + "aaaabb" + "cccaaa" + "     b", 10))
    assert of_windows(path) == of_windows("class", inputs=[path]) == "bacb--"
    assert of_windows(f"{path}:door") == "0000--"


@pytest.mark.parametrize("header", ["start,end,name", "From,To,State", "start_time,end_time,label"])
@pytest.mark.parametrize("option", ["truth", "examples"])
def test_stretches_give_the_windows_in_them_their_names(header, option, save):
    path = save(f"{header}\n2026-03-14 08:01,2026-03-14 08:03,x\n2026-03-14 08:05,2026-03-14 09:00,y\n")
    assert of_windows(path, option=option) == of_windows(table_of(pd.read_csv(path)), option=option) == "-xx--y"
    assert minutes(read_examples(path, True, UTC)) == [("x", 1, 3), ("y", 5, 60)]


def test_a_stretch_that_ends_before_it_starts_is_refused(save):
    with pytest.raises(InputError, match="line 2: a stretch needs a start and a later end"):
        read_examples(save("start,end,name\n2026-03-14 09:00,2026-03-14 08:00,x\n"), True, UTC)


def test_a_polled_class_holds_until_the_next_row_but_not_across_an_outage(save):
    lines = log("aaa" + "a" * 20 + "aab bb", 60).split("\n")
    stretches = read_examples(save("\n".join(lines[:4] + lines[24:])), True, UTC)
    assert minutes(stretches) == [("a", 0, 3), ("a", 23, 25), ("b", 25, 26), ("b", 27, 29)]


def test_a_class_that_is_written_on_change_holds_however_long(save):
    text = "time,state\n2026-03-14 08:00,a\n2026-03-14 08:01,b\n2026-03-14 08:02,a\n2026-03-14 18:00,b\n"
    assert minutes(read_examples(save(text), True, UTC))[2] == ("a", 2, 600)


def test_an_earlier_result_teaches_its_names(save):
    rows = zip(MINUTES.texts(), ["0,1,oak", "0,1,oak", ",,unfamiliar", "1,1,elm", "1,1,elm", "2,1,"], strict=True)
    path = save("id,cluster,confidence,name\n" + "".join(f"{id},{rest}\n" for id, rest in rows))
    assert minutes(read_examples(path, True, UTC)) == [("oak", 0, 2), ("elm", 3, 5)]


def test_a_few_examples_of_objects_keep_their_ids_and_names(save):
    known = read_examples(save("id,name\nb,oak\na,elm\n"), False, UTC)
    assert (known.ids.texts(), [known.names[n] for n in known.clusters]) == (["a", "b"], ["elm", "oak"])


def test_a_column_of_an_input_goes_by_the_ids_that_the_objects_have(save):
    path = save("row,thing,x,kind\n0,c,0.5,p\n1,a,0.7,q\n2,b,0.1,q\n")
    assert names(read_truth("kind", Ids.sort(["a", "b", "c"])[0], 3, inputs=[path])) == "qqp"
    assert names(read_truth("kind", None, 3, inputs=[path])) == "pqq"


def test_a_truth_about_a_tables_columns_points_to_transposing(save):
    table = save("gene,s1,s2,s3\ng1,0.5,1.5,2.5\ng2,0.1,0.2,0.3\nkind,1,1,2\n", "genes.csv")
    truth = save("id,class\ns1,a\ns2,a\ns3,b\n")
    with pytest.raises(InputError, match=r"names of the columns of .*genes\.csv.*--transpose"):
        read_truth(truth, Ids.sort(["g1", "g2"])[0], 2, inputs=[table])
    samples, turned = Ids.sort(["s1", "s2", "s3"])[0], ReadOptions(transpose=True)
    assert names(read_truth(truth, samples, 3, inputs=[table], reading=turned)) == "aab"
    assert names(read_truth("kind", samples, 3, inputs=[table], reading=turned)) == "112"


def test_one_example_on_a_line_with_no_end_is_read(save):
    assert read_examples(save("id,name\nb,oak"), False, UTC).names == {0: "oak"}


@pytest.mark.parametrize(
    "text",
    [
        "Zeit (s);Klasse\n60,000;a\n120,000;b\n180,000;b\n",
        "start (s);end (s);name\n60,000;120,000;a\n120,000;240,000;b",
    ],
)
def test_times_are_read_with_the_files_decimal_comma(text, save):
    found = [(each.name, each.since_ms, each.until_ms) for each in read_examples(save(text), True, UTC)]
    assert found == [("a", 60_000, 120_000), ("b", 120_000, 240_000)]


def test_a_log_of_classes_marks_none_as_a_label_file_does(save):
    assert of_windows(save(log(["0", "-1", "2", "-2", "2", "0"], 60))) == "0-2-20"
    assert [each.name for each in read_examples(save(log(["0", "-1", "2"], 60)), True, UTC)] == ["0", "2"]
