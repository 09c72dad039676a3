"""What a file's name says of its format. It loads no reader, so that a daemon and a writer can ask."""

from pathlib import Path

from treevote.files.cells.opening import unpacked

WORKBOOKS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
PARQUET = {".parquet", ".pq"}
_READ = {".npy", ".h5ad", *WORKBOOKS, *PARQUET}
_TEXTS = {".csv", ".tsv", ".tab", ".txt", ".dat", ".json", ".jsonl", ".ndjson"}
# What other tools write, and a table reader could only misread.
_NO_TABLES = {".arff", ".clstr", ".ftree", ".tree", ".xml", ".html", ".rds", ".pkl", ".npz", ".zip"}


def is_text(path: Path) -> bool:
    return suffix_of(path) not in _READ | _NO_TABLES


def is_array(path: Path) -> bool:
    return suffix_of(path) == ".npy"


def bare_name(path: Path) -> str:
    """The file's name without the suffixes of its format: pi-07 for `pi-07.csv.gz`."""
    return unpacked(path).stem if suffix_of(path) in _READ | _TEXTS else unpacked(path).name


def suffix_of(path: Path) -> str:
    return unpacked(path).suffix.lower()
