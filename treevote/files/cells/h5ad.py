"""The table of observations, `obs`, in an AnnData file. Nothing else in the file is read."""

from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from treevote.files.cells.cells import text_of
from treevote.files.cells.messages import refusal
from treevote.files.cells.table import Column, Table
from treevote.files.cells.typed import coded_column, factorize
from treevote.limits import check_size


def read_obs(path: Path, source: Path | BinaryIO) -> Table:
    try:
        import h5py
    except ImportError:
        raise refusal(path, "reading .h5ad needs h5py. Install it with: pip install 'treevote[h5ad]'") from None
    try:
        with h5py.File(source, "r") as file:
            obs = file["obs"]
            index = text_of(obs.attrs["_index"])
            names = [index, *(name for name in map(text_of, obs.attrs["column-order"]) if name != index)]
            columns = [_column(file, place, obs[name], name) for place, name in enumerate(names, 1)]
    except OSError as error:
        raise refusal(path, "it is not a whole .h5ad file ({error}).", error=error) from None
    except KeyError:
        raise refusal(
            path, "it has no table obs as anndata 0.7 and later write it. Save it again with a newer one."
        ) from None
    if len({len(column.codes) for column in columns}) > 1 or not len(columns[0].codes):
        raise refusal(path, "its table obs is empty, or its columns differ in length.")
    return Table(path, columns, np.arange(1, len(columns[0].codes) + 1), has_header=True)


def _column(file: Any, place: int, stored: Any, name: str) -> Column:
    if hasattr(stored, "keys") and "codes" in stored:
        codes, distinct = _values(stored["codes"]), _values(stored["categories"]).tolist()
    elif "categories" in stored.attrs:  # as anndata 0.7 wrote it
        codes, distinct = _values(stored), _values(file[stored.attrs["categories"]]).tolist()
    else:
        codes, distinct = factorize(_values(stored))
        if hasattr(stored, "keys"):
            codes = np.where(stored["mask"][()], -1, codes)
    return coded_column(place, codes, distinct, "" if name == "_index" else name)


def _values(stored: Any) -> Any:
    """The values of an array, or of a group that holds them beside a mask."""
    dataset = stored["values"] if hasattr(stored, "keys") else stored
    check_size(len(dataset), 1)
    return dataset[()]
