"""A text file's bytes as UTF-8. The result never depends on which guessing packages are installed."""

from pathlib import Path

from treevote.errors import InputError, Option, Public
from treevote.files.cells.messages import line_number, refusal
from treevote.phrases import printable

_NAMES = {"utf-8": "UTF-8", "windows-1252": "Windows-1252"}


def as_utf8(path: Path, data: bytes, encoding: str | None = None) -> tuple[bytes, str]:
    """The text with a plain line feed after every line, and the name of the encoding that it came in."""
    if encoding is not None:
        data = _as_told(path, data, encoding)
    elif not data.isascii():
        data, encoding = _as_found(path, data)
    if b"\0" in data:
        raise refusal(
            path,
            "it holds NUL bytes, so it is damaged or not text in UTF-8. "
            "If it is UTF-16 without a byte-order mark, pass {--encoding utf-16-le}.",
        )
    if b"\r" in data:
        # Python's csv module doubles the CR on Windows, unless the file is opened with care.
        data = data.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return data if data.endswith(b"\n") else data + b"\n", encoding or "UTF-8"


def _as_told(path: Path, data: bytes, encoding: str) -> bytes:
    try:
        return data.decode(encoding).removeprefix("\ufeff").encode()
    except LookupError:
        raise InputError(
            "{option} is unknown. Try utf-8, cp1250, shift-jis or gbk.", option=Option("encoding", printable(encoding))
        ) from None
    except UnicodeError as error:
        line = data.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise InputError(
            "{path}, {line}: it is not text in {name}.", path=path, line=line_number(line), name=Public(encoding)
        ) from None


def _as_found(path: Path, data: bytes) -> tuple[bytes, str]:
    from bs4 import UnicodeDammit

    decoded = UnicodeDammit(data, user_encodings=list(_NAMES))
    found, marked = decoded.original_encoding or "", decoded.detector.sniffed_encoding
    # Once those fail, it asks chardet or charset-normalizer if it finds one, and they misjudge short files.
    if decoded.contains_replacement_characters or found not in ([marked] if marked else _NAMES):
        raise refusal(
            path,
            "it is not text in UTF-8, Windows-1252, or UTF-16 with a byte-order mark. "
            "Name its encoding, as in {--encoding shift-jis}, or save it as CSV in UTF-8.",
        )
    return (decoded.unicode_markup or "").encode(), _NAMES.get(found, found.upper())
