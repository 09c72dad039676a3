"""Between Arrow's arrays and NumPy's, by their buffers. pyarrow's own conversions load pandas, which costs 50 MB."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from treevote.ensemble.clustering import Array
from treevote.files.cells.typed import numbers_of

Texts = Any  # a pyarrow array of strings


def texts_of(texts: Sequence[str], codes: Array | None = None) -> Texts:
    """Row `i` holds `texts[codes[i]]`."""
    encoded = [text.encode(errors="replace") for text in texts]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    distinct = pa.Array.from_buffers(pa.string(), len(texts), [None, *map(pa.py_buffer, (offsets, b"".join(encoded)))])
    return distinct if codes is None else taken(distinct, codes)


def taken(cells: Texts, rows: Array) -> Texts:
    return cells.take(pa.Array.from_buffers(pa.int64(), len(rows), [None, pa.py_buffer(rows.astype(np.int64))]))


def factorized(cells: Texts) -> tuple[Array, list[str]]:
    """Row `i` holds `texts[codes[i]]`. A null is an empty text."""
    encoded = cells.dictionary_encode(null_encoding="encode")
    return numbers_of(encoded.indices, np.int32), [text or "" for text in encoded.dictionary.to_pylist()]


def mapped(cells: Texts, function: Callable[[str], Any], dtype: type) -> Array:
    """`function` is called once for each distinct text."""
    codes, texts = factorized(cells)
    return np.array([function(text) for text in texts], dtype)[codes]
