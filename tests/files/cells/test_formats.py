"""The same table, saved in each way that people and programs save it."""

import bz2
import gzip
import io
import subprocess
import sys
import unicodedata
import uuid
from datetime import datetime

import h5py
import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from treevote.errors import InputError
from treevote.files.cells import splitting
from treevote.files.cells.options import ReadOptions
from treevote.files.cells.reader import read_table

CLEAN = "id,cluster\ncafé,1\nb,1\n007,2\n7,3\nNA,2\n"
GROUPS = [["007 NA", "7", "b café"]]
FRAME = pd.DataFrame({"id": ["café", "b", "007", "7", "NA"], "cluster": [1, 1, 2, 3, 2]})
ROWS = CLEAN.partition("\n")[2]

FORMS = {
    "clean": CLEAN,
    "windows line ends": CLEAN.replace("\n", "\r\n"),
    "doubled carriage returns": CLEAN.replace("\n", "\r\r\n"),
    "old mac line ends": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",", "   "),
    "padded cells": CLEAN.replace(",", " , ").replace("\n", " \n"),
    "comma then tab": CLEAN.replace(",", ",\t"),
    "quoted after a space": '"id", "cluster"\n"café", "1"\n"b", "1"\n"007", "2"\n"7", "3"\n"NA", "2"\n',
    "no header": ROWS,
    "header in capitals": "ID,CLUSTER\n" + ROWS,
    "unfamiliar header": "Ding,Gruppe\n" + ROWS,
    "title": "Survey of the north field\n\n" + CLEAN,
    "title from a spreadsheet": "Survey,\n,\n" + CLEAN,
    "title with a comma": "Survey, March\n" + CLEAN.replace(",", ";"),
    "title and no header": "Survey of the north field\n\n" + ROWS,
    "title above spaces": "Survey of the north field\n" + CLEAN.replace(",", " "),
    "settings above": "Instrument,K9\nCount,5\n\n" + CLEAN,
    "comments": "# made by: K9, v2\n#\n" + CLEAN + "# end\n",
    "header in a comment": "# " + CLEAN,
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "two header rows": "Sample,Result\n" + CLEAN,
    "units": "id,cluster\n,-\n" + ROWS,
    "empty rows": CLEAN.replace("\nb", "\n\n  \n,\nb") + ",\n,\n\n",
    "empty columns": "".join(f",{line},\n" for line in CLEAN.splitlines()),
    "footer": CLEAN + "\nExported by K9\n",
    "totals": CLEAN + "Total,9\n",
    "code fence": "```csv\n" + CLEAN + "```\n",
    "header repeated": CLEAN.replace("\n7", "\nid,cluster\n7"),
    "row repeated": CLEAN + "b,1\n",
    "label first": "cluster,id\n1,café\n1,b\n2,007\n3,7\n2,NA\n",
    "pandas index": FRAME.to_csv(),
    "shuffled pandas index": FRAME.iloc[::-1].to_csv(),
    "r write.csv": '"","x"\n"café",1\n"b",1\n"007",2\n"7",3\n"NA",2\n',
    "r write.table": '"x"\n"café" 1\n"b" 1\n"007" 2\n"7" 3\n"NA" 2\n',
    "remarks": 'id,cluster,Remarks\ncafé,1,ok\nb,1,\n007,2,ok\n7,3,"odd,\nlook again"\nNA,2,\n',
    "numbers spelt otherwise": "id;cluster\ncafé;1\nb;1.0\n007;2,0\n7;3\nNA;2e0\n",
    "accents stored apart": unicodedata.normalize("NFD", CLEAN),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_text_table_reads_the_same_however_it_is_saved(form, groups, load):
    assert groups(FORMS[form]) == GROUPS
    assert load(FORMS[form]).ensemble.n_objects == 5


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
def test_a_single_accent_survives_every_encoding(encoding, load):
    mark = "\ufeff" * (encoding == "utf-16-be")
    for letter in "éüßøñ€œŠ’":
        for text in (f"id,c\n{letter},1\nb,1\n", f"c,id\n1,b\n1,{letter}"):
            assert load((mark + text).encode(encoding)).ensemble.ids.texts() == ["b", letter]


def test_an_accent_far_down_a_windows_file_is_found(load):
    text = "id,cluster\n" + "".join(f"o{n},{n % 3}\n" for n in range(30_000)) + "the last café,1\n"
    assert load(text.encode("cp1252")).ensemble.ids.texts()[-1] == "the last café"


@pytest.mark.parametrize(("suffix", "pack"), [(".csv.gz", gzip.compress), (".TSV.BZ2", bz2.compress)])
def test_compressed_text_is_read(suffix, pack, save, groups, load):
    path = save(pack(CLEAN.encode()), f"pi-07{suffix}")
    assert groups(path) == GROUPS
    assert load(path).ensemble.names == ["pi-07"]


def test_a_workbook_is_read_past_its_notes_and_margins(tmp_path, groups):
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        pd.DataFrame({"Read me": ["Made in March"]}).to_excel(book, sheet_name="Notes", index=False)
        FRAME.to_excel(book, sheet_name="Data", index=False, startrow=2, startcol=1)
    assert groups(tmp_path / "book.xlsx") == GROUPS


def test_a_workbook_with_two_tables_needs_a_sheet_named(tmp_path, groups, refusal):
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        FRAME.assign(cluster=1).to_excel(book, sheet_name="Old", index=False)
        FRAME.to_excel(book, sheet_name="New", index=False)
    assert '"Old" and "New". Choose one of them with --sheet' in refusal(tmp_path / "book.xlsx")
    assert groups(tmp_path / "book.xlsx", sheet="new") == GROUPS


@pytest.mark.parametrize(
    "frame", [FRAME, FRAME.set_index("id"), FRAME.iloc[::-1], FRAME.astype({"cluster": "category"})]
)
def test_parquet_is_read_with_its_index(frame, tmp_path, groups):
    frame.to_parquet(tmp_path / "labels.parquet")
    assert groups(tmp_path / "labels.parquet") == GROUPS


def test_typed_ids_match_the_same_ids_in_text(tmp_path, load):
    frame = pd.DataFrame({"id": [10, 11, 12], "cluster": [0.0, None, 1.0]})
    frame.to_parquet(tmp_path / "a.parquet")
    frame.to_excel(tmp_path / "b.xlsx", index=False)
    ensemble = load(tmp_path / "a.parquet", tmp_path / "b.xlsx", "id,cluster\n12,y\n10,x\n").ensemble
    assert ensemble.ids.texts() == ["10", "11", "12"]
    assert [each.labels.tolist() for each in ensemble.clusterings] == [[1, 0, 2]] * 3


def npy(array):
    data = io.BytesIO()
    np.save(data, array)
    return data.getvalue()


@pytest.mark.parametrize(
    "array",
    [
        [5, 5, 0, -1],
        [[5], [5], [0], [-1]],
        [2.0, 2.0, 7.0, np.nan],
        ["a", "a", "b", "NA"],
        np.array([5, 5, 0, -1], ">i4"),
    ],
)
def test_an_array_of_any_type_is_one_clustering(array, save, groups):
    assert groups(save(npy(np.array(array)), "a.npy")) == [["0 1", "2"]]


def test_an_array_has_a_row_per_clustering(save, groups):
    assert groups(save(npy(np.array([[0, 0, 1], [4, 2, 2]])), "a.npy")) == [["0 1", "2"], ["0", "1 2"]]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", b"", "is empty"),
        ("a.csv", b"\n \n", "is empty"),
        ("a.csv", b"id,cluster\n", "no rows of data"),
        ("a.csv", "id,cluster\n、,1\n。,2\n".encode("shift-jis"), "not text in UTF-8"),
        ("a.csv", CLEAN.encode("utf-16-le"), "NUL bytes"),
        ("a.csv", b"id,cluster\na,1\nSmith, J,2\nc,1\nd,2\n", "line 3: a cell stands past the last column"),
        (
            "a.csv",
            b"id,cluster\n" + b"".join(b"o%d,1\n" % n for n in range(300)) + b"a,b,1\n",
            "line 302: a cell stands past",
        ),
        ("a.csv", b'id,cluster\na,1\n"b,2\nc,1\n', "line 3: a double quote is opened and never closed"),
        ("a.csv", b'id,cluster\na,1\nb,"2\nc,1\n', "line 3: a double quote is opened and never closed"),
        ("a.csv", b'id,cluster\n"a",1\nb\nc,"', "line 4: a double quote is opened and never closed"),
        ("a.arff", CLEAN.encode(), "a row per object"),
        ("a.txt", b"% weka\n@relation r\n@attribute n numeric\n@data\n0,cluster0\n1,cluster1\n", "a row per object"),
        ("a.txt", b">Cluster 0\n0\t300nt, >read0... *\n", "a row per object"),
        ("a.txt", b'{"a": 0, "b": 1}', "a row per object"),
        ("a.h5ad", CLEAN.encode(), "not a whole .h5ad file"),
        ("a.csv", b'id,cluster\na,1\nb,"\nc,"\nd,2\n', "line 3: a double quote opens a cell that runs on"),
        ("a.txt", b"1 1 1\n2 2 2\n1 2\n2 2 1\n1 1 1\n", "line 3: it has fewer cells"),
        ("a.csv.gz", gzip.compress(CLEAN.encode())[:-9], "cannot be read"),
        ("a.csv.gz", CLEAN.encode(), "cannot be read"),
        ("a.xlsx", CLEAN.encode(), "not a whole, unlocked workbook"),
        ("a.parquet", CLEAN.encode(), "not a whole Parquet file"),
        ("a.npy", npy(np.arange(9))[:-3], "not a whole .npy file"),
        ("a.npy", npy(np.array(["a", None])), "astype(str)"),
        ("a.npy", npy(np.zeros((2, 2, 2))), "shape (2, 2, 2)"),
        ("a.npy", npy(np.array([0.2, 0.8])), "fractions"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_file_is_refused_with_the_cause(name, content, cause, save, refusal):
    message = refusal(save(content, name))
    assert name in message
    assert cause in message


def test_a_missing_file_and_a_folder_are_named_as_such(tmp_path, refusal):
    assert "no such file" in refusal(tmp_path / "absent.csv")
    assert "is a folder" in refusal(tmp_path)


@pytest.mark.parametrize("remark", ["plain", '"two\nlines\n\n\n\n\n\n\n\nand more"'])
def test_a_file_read_in_pieces_gives_what_it_gives_whole(remark, groups, refusal, monkeypatch):
    text = "id,cluster,notes\n" + "".join(f"o{n},{n % 3}{f',{remark}' * (n % 2)}\n" for n in range(500))
    expected = [sorted(" ".join(sorted(f"o{n}" for n in range(first, 500, 3))) for first in range(3))]
    monkeypatch.setattr(splitting, "_BLOCK_BYTES", 100)
    monkeypatch.setattr(splitting, "_BLOCK_BYTES_PER_COLUMN", 100)
    assert groups(text) == expected
    assert f"line {text.count(chr(10)) + 1}: " in refusal(text + "o500,#REF!\n")
    assert f"line {text.count(chr(10)) + 1}: a cell stands past" in refusal(text + "o500,1,a,b\n")


def test_text_over_several_lines_is_one_cell_whatever_commas_it_holds(groups):
    text = "Document,Topic,Name\n" + "".join(
        f'"n{n}{", a" * (n % 3)}\nc, d, e\nf",{n % 2},t{n % 2}\n' for n in range(30)
    )
    [clusters] = groups(text)
    assert [cluster.count("f") for cluster in clusters] == [15, 15]


def test_an_encoding_other_than_utf_8_is_named_and_can_be_set(load, refusal):
    assert "1 file in Windows-1252," in load(CLEAN.encode("cp1252")).description
    assert "UTF" not in load(CLEAN).description
    czech = load("id,cluster\nčaj,1\nb,1\n".encode("cp1250"), encoding="cp1250")
    assert (czech.ensemble.ids.texts(), "in cp1250" in czech.description) == (["b", "čaj"], True)
    assert load(CLEAN.encode("utf-16-le"), encoding="utf-16-le").ensemble.n_objects == 5
    assert "line 2: it is not text in utf-8" in refusal(CLEAN.encode("cp1252"), encoding="utf-8")
    assert "is unknown" in refusal(CLEAN, encoding="klingon")


def test_an_installed_guesser_of_encodings_changes_nothing(refusal, monkeypatch):
    monkeypatch.setattr("bs4.dammit._chardet_dammit", lambda data: "shift-jis")
    assert "--encoding" in refusal("id,cluster\n、,1\n。,2\n".encode("shift-jis"))


def test_parquet_with_extension_and_time_columns_is_read(tmp_path):
    ids = [uuid.UUID(int=n) for n in (1, 2)]

    def extension(name, storage):
        return pa.field(
            name, storage, metadata={"ARROW:extension:name": f"arrow.{name}", "ARROW:extension:metadata": ""}
        )

    plain = {
        "time": pa.array([10**9, None], pa.timestamp("ns", "UTC")),
        "fine": pa.array([1, 2], pa.timestamp("ns")),
        "far": pa.array([3_000_000, 0], pa.date32()),
        "nothing": pa.nulls(2),
        "list": pa.array([[1], [2]]),
        "large": pa.array([2**62 + 1, None]),
        "category": pa.DictionaryArray.from_arrays([None, 1], ["unused", "b"]),
    }
    fields = [
        extension("uuid", pa.binary(16)),
        extension("json", pa.string()),
        *(pa.field(n, a.type) for n, a in plain.items()),
    ]
    table = pa.table([[each.bytes for each in ids], ['{"a": 1}', "[]"], *plain.values()], pa.schema(fields))
    pq.write_table(table, tmp_path / "a.parquet")
    read = read_table(tmp_path / "a.parquet", ReadOptions())
    assert read.row(0) == [
        *(str(ids[0]), '{"a": 1}', "1970-01-01 00:00:01+00:00", "1970-01-01 00:00:00.000000001"),
        *("10183-09-21", "", str(2**62 + 1), ""),
    ]
    assert sorted(read.columns[-1].texts) == ["", "b"]


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return book, path


def test_a_hidden_sheet_is_read_only_when_it_is_named(tmp_path, groups):
    book, path = workbook(
        tmp_path / "a.xlsx", Old=[["id", "cluster"], ["x", 1]], New=[list(FRAME), *FRAME.to_numpy().tolist()]
    )
    book["Old"].sheet_state = "hidden"
    book.save(path)
    assert (groups(path), groups(path, sheet="old")) == (GROUPS, [["x"]])


@pytest.mark.parametrize("style", ["yyyy-mm-dd", "yyyy-mm-dd hh:mm:ss", "[h]:mm:ss", "hh:mm"])
@pytest.mark.parametrize("number", [-1e300, -700_000, -1.5, 0, 60, 3e6, 1e11, 1e15, 1e300])
def test_no_date_cell_gives_a_traceback(style, number, tmp_path, groups, capfd):
    book, path = workbook(
        tmp_path / "a.xlsx", Data=[["id", "cluster", "notes"], ["a", 1, number], ["b", 1, datetime(2026, 3, 1)]]
    )
    book["Data"]["C2"].number_format = style
    book.save(path)
    try:
        outcome = groups(path)
    except InputError as error:
        outcome = "formatted as a date or time" in str(error)
    assert outcome in ([["a b"]], True)
    assert capfd.readouterr().err == ""


def h5ad(path):
    with h5py.File(path, "w") as file:
        obs = file.create_group("obs")
        obs.attrs.update({"_index": "_index", "column-order": ["n_counts", "leiden", "kmeans"]})
        obs["_index"] = np.array(FRAME["id"], h5py.string_dtype())
        obs["n_counts"] = [1.5, 2.5, 3.5, 4.5, 5.5]
        obs["leiden/categories"] = np.array(["unused", "0", "1", "2"], h5py.string_dtype())
        obs["leiden/codes"] = np.array([1, 1, 2, -1, 2], np.int8)
        obs["kmeans/values"], obs["kmeans/mask"] = [5, 5, 5, 6, 6], [False, True, False, False, False]
    return path


def test_the_obs_of_an_h5ad_file_is_a_table(tmp_path, groups, refusal, monkeypatch):
    path = h5ad(tmp_path / "cells.h5ad")
    assert groups(path) == [["007 NA", "b café"], ["007 café", "7 NA"]]
    monkeypatch.setitem(sys.modules, "h5py", None)
    assert "treevote[h5ad]" in refusal(path)


@pytest.mark.slow
def test_no_format_loads_pandas(tmp_path, save):
    FRAME.assign(at=pd.Timestamp("2026-03-01", tz="UTC")).set_index("id").to_parquet(tmp_path / "a.parquet")
    FRAME.to_excel(tmp_path / "b.xlsx", index=False)
    paths = [tmp_path / "a.parquet", tmp_path / "b.xlsx", save(CLEAN), h5ad(tmp_path / "d.h5ad")]
    program = (
        "import pathlib, sys; from treevote.files.inputs.ensemble import ReadOptions, read_ensemble;"
        "loaded = read_ensemble(list(map(pathlib.Path, sys.argv[1:])), ReadOptions());"
        "print(len(loaded.ensemble.names), 'pandas' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program, *paths], text=True) == "5 False\n"
