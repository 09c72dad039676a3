"""A table is the same whole, sampled, and in batches from any offset."""

import numpy as np
import pandas as pd
import pytest
import zstandard

from treevote.errors import InputError
from treevote.files.cells import reader, short_cells
from treevote.files.cells.arrow import as_texts, texts_of
from treevote.files.cells.numbers import numbers_in, read_numbers, units_of
from treevote.files.cells.options import ReadOptions
from treevote.files.cells.reader import batches, read_table, sample_of
from treevote.files.cells.typed import column_of

AS_FOUND = ReadOptions()
N = 600
ROWS = [
    (f"{t}", f"{20 + n % 7}.5", f"{40 + n % 11}")
    for n, t in enumerate(pd.date_range("2026-03-14", periods=N, freq="min"))
]
KEYS = ["time", "temp", "hum"]


def lines(template, rows=ROWS):
    return "".join(template.format(*row) + "\n" for row in rows)


def in_batches(path, keys, position=None, **options):
    read = list(batches(path, position or sample_of(path, AS_FOUND).start, keys, AS_FOUND, **options))
    rows = [
        row for batch in read for row in zip(*(as_texts(batch.columns[key]).to_pylist() for key in keys), strict=True)
    ]
    return rows, read


def whole(path, keys, reading=AS_FOUND):
    table = read_table(path, reading)
    return list(zip(*(as_texts(table.find(key)[0].cells).to_pylist() for key in keys), strict=True))


PLAIN = "time,temp,hum\n" + lines("{},{},{}")
SHAPES = {
    "a byte-order mark and windows line ends": "\ufeff" + PLAIN.replace("\n", "\r\n"),
    "no last line end": PLAIN.rstrip(),
    "a header wider than its rows": PLAIN.replace("hum", "hum,spare,more"),
    "only some rows as wide as the header": "time,temp,hum,mode,fan\n"
    + lines("{},{},{},heat,1", ROWS[:40])
    + lines("{},{},{}", ROWS[40:]),
    **{
        f"columns reordered after {n} rows": "time,temp,hum\n"
        + lines("{},{},{}", ROWS[:n])
        + "hum,time,temp\n"
        + lines("{2},{0},{1}", ROWS[n:])
        for n in (3, 100, 500)
    },
    "a column added": "time,temp,hum\n"
    + lines("{},{},{}", ROWS[:99])
    + "time,co2,temp,hum\n"
    + lines("{},7,{},{}", ROWS[99:]),
    "the header again and again": "".join(
        "time temp hum\n" + lines("{} {} {}", ROWS[n : n + 20]).replace("14 ", "14T") for n in range(0, N, 20)
    ),
    "rows above the first header": lines("{},{},{}", ROWS[:9]) + "time,temp,hum\n" + lines("{},{},{}", ROWS[9:]),
    "tables with differing columns": "#group,false,false,false,false\n,result,time,temp,hum\n"
    + lines(",_result,{},{},{}", ROWS[:450])
    + "\n#group,false,false,true,false,false\n#datatype,string,long\n,result,time,host,hum,temp\n"
    + lines(",_result,{0},a,{2},{1}", ROWS[450:]),
    "a long preamble": "".join(f"Setting {n},{n}\n" for n in range(150)) + "Date,2026-03-14\n" + PLAIN,
    "a thousand remarks": "# of the site, and its history\n" * 1_000 + PLAIN,
    "a smaller table first": "channel,gain,offset\n1,0.5,2\n2,0.25,3\n\n" + PLAIN,
    "three header rows": PLAIN.replace(
        "\n", '\nWhen?,"How warm,\nin all?",How damp?\n"{""Id"":""a""}","{""Id"":""b""}","{""Id"":""c""}"\n', 1
    ),
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("block_bytes", [1 << 20, 700])
def test_every_row_is_read_under_its_names(shape, block_bytes, save, monkeypatch):
    monkeypatch.setattr(reader, "_BLOCK_BYTES", block_bytes)
    path = save(SHAPES[shape])
    rows, read = in_batches(path, KEYS)
    assert [(time.replace("T", " "), *rest) for time, *rest in rows] == ROWS
    assert whole(path, KEYS) == rows
    assert not any(batch.torn for batch in read)


def test_reading_goes_on_from_any_offset_of_a_growing_file(save):
    text = SHAPES["columns reordered after 100 rows"].encode()
    path = save(text[:500])
    position, rows = sample_of(path, AS_FOUND).start, []
    for size in [*range(500, len(text), 331), len(text)]:
        more, read = in_batches(save(text[:size]), KEYS, position, is_growing=True)
        position, rows = read[-1].end, rows + more
    assert (rows, position.offset, position.line) == (ROWS, len(text), N + 3)


def test_the_sample_has_the_columns_of_a_header_far_down(save):
    rows = ROWS * 20
    path = save("time,temp,hum\n" + lines("{},{},{}", rows) + "time,hum,co2,temp\n" + lines("{0},{2},7,{1}", rows))
    table = sample_of(path, AS_FOUND).table
    assert set(table.find("temp")[0].texts) == {row[1] for row in ROWS}
    assert set(table.find("co2")[0].texts) == {"", "7"}


def test_a_short_row_is_torn_unless_it_ends_in_a_whole_time(save):
    wide = "entity,state,changed,mode\n" + lines("a,{1},{0},heat")
    rows, [batch] = in_batches(save(f"{wide}b,1,2026-03-15 08:00:00\nb,1,2026-03-15\nb,1\n"), ["entity"])
    assert (rows[N:], batch.torn) == ([("b",)], [N + 3, N + 4])


def test_zstandard_is_read_from_any_offset_and_refused_when_cut_short(save):
    packed = zstandard.compress(PLAIN[:999].encode()) + zstandard.compress(PLAIN[999:].encode())
    path = save(packed, "log.csv.zst")
    assert in_batches(path, KEYS)[0] == whole(path, KEYS) == ROWS
    with pytest.raises(InputError, match="cannot be read"):
        read_table(save(packed[:-9], "cut.csv.zst"), AS_FOUND)


def test_a_line_without_end_is_refused_unless_it_is_a_power_cuts_nuls(save, monkeypatch):
    monkeypatch.setattr(reader, "_BLOCK_BYTES", 1_000)
    monkeypatch.setattr(reader, "MAX_LINE_BYTES", 5_000)
    rows, read = in_batches(save(PLAIN + "\0" * 9_000 + lines("{},{},{}", ROWS[:1])), KEYS)
    assert (rows, read[-1].nuls, read[-1].end.offset) == (ROWS + ROWS[:1], [N + 2], len(PLAIN) + 9_028)
    with pytest.raises(InputError, match="a line of more than 5,000 bytes"):
        in_batches(save(PLAIN + "7" * 9_000), KEYS)


NUMBERS = [(f"g{n}", f"{n}.5", f"{n % 7}.25") for n in range(40)]
AROUND = {
    "labview": "LabVIEW Measurement\t\n***End_of_Header***\t\n\t\nSamples\t40\t40\n"
    "Date\t2026/03/14\t2026/03/14\n"
    "Y_Unit_Label\tVolts\tVolts\nX_Dimension\tTime\tTime\nX0\t0.0\t0.0\nDelta_X\t0.2\t0.2\n"
    "***End_of_Header***\t\t\nID\ta\tb\tComment\n" + lines("{}\t{}\t{}", NUMBERS),
    "geo": '!Series_title\t"x"\n\n!Sample_title\t"one"\t"two"\n'
    '!Sample_geo_accession\t"a"\t"b"\n!Sample_taxid\t9606\t9606\n'
    + '!Sample_note\t"some"\t"more"\n' * 40
    + '!series_matrix_table_begin\n"ID"\t"a"\t"b"\n'
    + lines('"{}"\t{}\t{}', NUMBERS)
    + "!series_matrix_table_end\n",
    "a summary below": "ID,a,b\n"
    + lines("{},{},{}", NUMBERS)
    + "\nStatistic,Mean,Lowest,Highest\na,20,0.5,39.5\nb,3,0.25,6.25\n",
    "notes below": "ID,a,b\n"
    + lines("{},{},{}", NUMBERS)
    + "\nNotes\nMade on site, by hand, in March, at dusk\nSee the map\n",
    "units and a spreadsheet's padding": "Run,7,,\nOperator,Kim,,\n,,,\nID,a,b,\n-,mg,kg,\n"
    + lines("{},{},{},", NUMBERS),
}


@pytest.mark.parametrize("around", AROUND)
def test_the_table_in_a_file_is_its_longest_regular_block(around, save):
    assert whole(save(AROUND[around]), ["ID", "a", "b"]) == NUMBERS


def test_a_damaged_row_after_a_gap_is_no_second_table(refusal):
    rows = "".join(f"{name},1\n" for name in "abcdefgh")
    assert "line 11: a cell stands past" in refusal(f"id,cluster\n{rows}\nSmith, J,2\n")
    assert "line 12: a cell stands past" in refusal(f"id,cluster\n{rows}\ni,1\nSmith, J,2\nk,1\n")
    assert "line 11: a cell stands past" in refusal(f"id,cluster\n{rows}\nSmith, J,2\nk,1\n")


def test_a_row_of_words_among_labels_starts_no_new_table(groups):
    rows = [f"o{n},{n % 2},{n % 2}\n" for n in range(40)]
    assert "o1 " in " ".join(groups("".join(["id,c1,c2\n", *rows[:5], "\nodd,noise,outlier\n", *rows[5:]]))[0])


@pytest.mark.parametrize("corner", ["gene,symbol,", ",symbol,"])
def test_transposed_columns_are_objects(corner, save):
    path = save(corner + "s1,s2\ng1,abc,0.5,1.5\ng2,def,2.5,\n")
    table = read_table(path, ReadOptions(transpose=True))
    assert [column.name for column in table.columns] == ["id", "g1", "g2"]
    assert [table.row(0), table.row(1)] == [["s1", "0.5", "2.5"], ["s2", "1.5", ""]]


@pytest.mark.parametrize(
    "text", ["1,1,2,2\n5,6,6,6\n", "kmeans,1,1,2,2\nward,5,6,6,6\n", "kmeans,x,x,y,y\nward,p,q,q,q\n"]
)
def test_a_row_for_each_clustering_is_read_transposed(text, groups):
    assert groups(text, transpose=True) == [["0 1", "2 3"], ["0", "1 2 3"]]


def test_a_table_takes_the_numbers_that_a_log_does(save):
    table = read_table(save("id,t,pump,p\na,20.4 °C,on,900 W\nb,-1°C,off,2.2 kW\nc,(3),TRUE,5W\n"), AS_FOUND)
    np.testing.assert_allclose(read_numbers(table, table.columns[1:]), [[20.4, 1, 900], [-1, 0, 2_200], [-3, 1, 5]])


def test_each_quantity_in_a_column_is_scaled_to_its_own_commonest_unit():
    texts = ["1013 hPa", "1012 hPa", "99 kPa", "2 kWh", "3 kWh", "500 Wh", "4 min", "x"]
    values, failed = numbers_in(texts_of(texts), units=units_of(column_of(1, texts)))
    np.testing.assert_allclose(values, [1013, 1012, 990, 2, 3, 0.5, 4, np.nan])
    assert failed.tolist() == [False] * 7 + [True]


@pytest.mark.parametrize("seed", range(12))
def test_short_labels_are_split_as_any_other_cells_are(seed, save, monkeypatch):
    monkeypatch.setattr(short_cells, "_CHUNK_BYTES", 300)
    random = np.random.default_rng(seed)
    cells = random.choice(["0", "7", "12", "-1", "", "NA", "07"], (1_500, 16)).astype(object)
    cells[:, seed % 16] = [f"é-{n}" for n in range(len(cells))]
    cells[-1, 13] = ["99", "100", "x", "1.5"][seed % 4]
    separator = ",\t;"[seed % 3]
    text = "".join(separator.join(row) + "\n" for row in cells)
    assert (short_cells.split_short(text.encode(), separator, 16, len(cells)) is None) == (seed % 4 > 0)
    table = read_table(save(text), ReadOptions(header=False), of_labels=True)
    assert [[column.texts[code] for code in column.codes] for column in table.columns] == cells.T.tolist()


def test_two_short_lines_are_not_taken_for_one_row_of_short_labels():
    assert short_cells.split_short(b"1,2,3,4\n5,6,7,8\n", ",", 8, 2) is None


def test_a_failed_reading_far_down_a_table_is_missing_and_other_text_is_refused(save):
    text = "id,x\n" + "".join(f"o{n},{n}.5\n" for n in range(900))
    table = read_table(save(f"{text}last,---\n"), AS_FOUND)
    assert np.isnan(read_numbers(table, table.columns[1:])).ravel().tolist() == [False] * 900 + [True]
    with pytest.raises(InputError, match='line 902: column "x" holds something that is not a number'):
        read_numbers(table, table.columns[1:], missing=["NA"])


@pytest.mark.parametrize("message", ["Sensor error, retrying, wait", "\nRebooting, time lost, sorry\n"])
@pytest.mark.parametrize(
    ("header", "n_before"), [("time,temp,hum\n", 1), ("time,temp,hum\n", 50), ("when,a,b\n", 6), ("", 50)]
)
@pytest.mark.parametrize("is_dated", [True, False])
def test_a_message_among_the_first_rows_costs_none_of_them(message, header, n_before, is_dated, save):
    rows = ROWS if is_dated else [(str(60 * n), *row[1:]) for n, row in enumerate(ROWS)]
    path = save(header + lines("{},{},{}", rows[:n_before]) + f"{message}\n" + lines("{},{},{}", rows[n_before:]))
    keys = header.strip().split(",") if header else ["column 1", "column 2", "column 3"]
    assert [row for row in in_batches(path, keys)[0] if row[0][0].isdigit()] == rows


@pytest.mark.parametrize(
    "times", [["2026-03-14", "1969-01-02 03:04:05"], ["2026-03-14 08:00:00.25"], ["2026-03-14", None]]
)
def test_a_frames_times_are_spelt_as_python_spells_them(times):
    moments = pd.to_datetime(pd.Series(times), format="ISO8601")
    assert column_of(1, moments).texts == ["" if each is pd.NaT else str(each) for each in moments]


def test_a_serial_ports_garbage_is_no_byte_order_mark(save):
    assert in_batches(save(b"\x01\n\xff\xfe\xff\xff\n" + PLAIN.encode()), KEYS)[0] == ROWS
