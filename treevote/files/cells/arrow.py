"""A column's cells as an Arrow array: of strings, or of float64 with NaN for an empty cell.

Arrays pass between Arrow and NumPy by their buffers, since pyarrow's own conversions load pandas, which costs 50 MB.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from treevote.ensemble.clustering import Array
from treevote.files.cells.cells import text_of

Cells = Any


def numbers_of(array: Any, dtype: npt.DTypeLike) -> Array:
    """A view of an Arrow array of that type. Where it has a null, the number means nothing."""
    if not len(array):
        return np.empty(0, dtype)
    return np.frombuffer(array.buffers()[1], dtype, len(array), array.offset * np.dtype(dtype).itemsize)


def array_of(numbers: Array) -> Cells:
    buffer = pa.py_buffer(np.ascontiguousarray(numbers))
    return pa.Array.from_buffers(pa.from_numpy_dtype(numbers.dtype), len(numbers), [None, buffer])


def texts_of(texts: Sequence[str], codes: Array | None = None) -> Cells:
    """Row `i` holds `texts[codes[i]]`, or without codes `texts[i]`."""
    joined = "".join(texts)
    sizes = map(len, texts) if joined.isascii() else (len(text.encode(errors="replace")) for text in texts)
    offsets = np.r_[0, np.fromiter(sizes, np.int32, len(texts))].cumsum(dtype=np.int32)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(joined.encode(errors="replace"))]
    distinct = pa.Array.from_buffers(pa.string(), len(texts), buffers)
    return distinct if codes is None else taken(distinct, codes)


def is_typed(cells: Cells) -> bool:
    """Whether the cells came as numbers, and not as text."""
    return cells.type == pa.float64()


def as_texts(cells: Cells) -> Cells:
    return texts_of(*factorized(cells)[::-1]) if is_typed(cells) else cells


def taken(cells: Cells, rows: Array) -> Cells:
    return cells.take(array_of(rows.astype(np.int64, copy=False)))


def joined(parts: Sequence[Cells]) -> Cells:
    """The parts end to end, as numbers if all of them are."""
    return (
        parts[0] if len(parts) == 1 else pa.concat_arrays(parts if all(map(is_typed, parts)) else map(as_texts, parts))
    )


def factorized(cells: Cells) -> tuple[Array, list[str]]:
    """Row `i` holds `texts[codes[i]]`. The texts are distinct, and in the order in which they first appear."""
    if is_typed(cells):
        numbers = numbers_of(cells, np.float64)
        cells = array_of(np.where(np.isnan(numbers), np.nan, numbers + 0.0))  # one NaN, and one zero
    encoded = cells.dictionary_encode(null_encoding="encode")
    texts = encoded.dictionary.to_pylist()
    return numbers_of(encoded.indices, np.int32), list(map(text_of, texts)) if is_typed(
        cells
    ) or cells.null_count else texts


def mapped(cells: Cells, function: Callable[[str], Any], dtype: type) -> Array:
    """What `function` gives for each cell. It is called once for each distinct text."""
    codes, texts = factorized(cells)
    return np.array([function(text) for text in texts], dtype)[codes]
