"""A wide table of small whole numbers, as most ensembles are, split several times as fast as Arrow splits it.

Each byte becomes a digit in base 16, so a cell of up to two characters is one byte, which is its code.
"""

import numpy as np

from treevote.ensemble.clustering import Array, rename
from treevote.files.cells.table import Coded, coded

_ALPHABET = "0123456789-NA"
_OTHER, _END = 14, 15
_LONG = 16 * _OTHER + _OTHER
_CHUNK_BYTES = 1 << 17  # the arrays made from it fit the processor's cache
_CELLS_PER_LONG = 8


def split_short(utf8: bytes, separator: str, width: int, n_rows: int) -> list[Coded] | None:
    """None unless every line is a full row with no quotes, and all but a few columns have only such cells."""
    if width < _CELLS_PER_LONG or b'"' in utf8:
        return None
    digits = bytearray([_OTHER] * 256)
    for letter, digit in [*zip(_ALPHABET, range(_OTHER), strict=False), (separator, _END), ("\n", _END)]:
        digits[ord(letter)] = digit
    codes = np.empty((width, n_rows), np.uint8)
    texts: dict[int, list[str]] = {}
    start = row = 0
    while start < len(utf8):
        chunk = utf8[start : utf8.find(b"\n", start + _CHUNK_BYTES) + 1 or None]
        if (found := _codes_and_ends(chunk, digits, width)) is None:
            return None
        own, ends = found
        long = np.flatnonzero((own == _LONG).any(axis=0)).tolist()
        texts = texts if row else {place: [] for place in long}
        if not texts.keys() >= set(long) or _CELLS_PER_LONG * len(texts) > width:
            return None
        for place, cells in texts.items():
            starts = ends[:, place - 1] + 1 if place else np.r_[0, ends[:-1, -1] + 1]
            cells += [
                chunk[begin:end].decode() for begin, end in zip(starts.tolist(), ends[:, place].tolist(), strict=True)
            ]
        codes[:, row : row + len(own)] = own.T
        start, row = start + len(chunk), row + len(own)
    return [coded(texts[place]) if place in texts else _with_texts(codes[place]) for place in range(width)]


def _codes_and_ends(chunk: bytes, digits: bytearray, width: int) -> tuple[Array, Array] | None:
    """Each cell's code and where it ends, both of shape (n_rows, width)."""
    read = np.frombuffer((b"\n\n\n" + chunk).translate(digits), np.uint8)
    is_end, is_other = read == _END, read == _OTHER
    ends = np.flatnonzero(is_end[3:])
    is_break = np.frombuffer(chunk, np.uint8) == ord("\n")
    if len(ends) != width * np.count_nonzero(is_break) or not is_break[ends[width - 1 :: width]].all():
        return None
    # Each of these is about the cell that would end at a byte. An empty one has only ends in its code.
    pairs = read[1:-2] * np.uint8(16) | read[2:-1] | is_end[2:-1].view(np.uint8) * np.uint8(0xFF)
    is_long = ~is_end[2:-1] & (is_other[2:-1] | is_other[1:-2] | ~(is_end[1:-2] | is_end[:-3]))
    pairs ^= (pairs ^ np.uint8(_LONG)) * is_long.view(np.uint8)
    return pairs.take(ends, mode="clip").reshape(-1, width), ends.reshape(-1, width)


def _with_texts(codes: Array) -> Coded:
    # The first rows nearly always show every code, and deleting those leaves any others.
    first = bytes(set(codes[:1_000].tobytes()))
    used = sorted({*first, *codes.tobytes().translate(None, first)})
    renaming = np.zeros(used[-1] + 1, np.int64)
    renaming[used] = range(len(used))
    texts = ["".join(_ALPHABET[digit] for digit in divmod(code, 16) if digit != _END) for code in used]
    return rename(codes, renaming), texts
