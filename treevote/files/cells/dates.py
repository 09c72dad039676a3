"""Whether a cell looks like a date or a time of day."""

import re

CLOCK = (
    r"(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d{1,9}))?)?"
    "(?:[ \u00a0\u202f]?"  # newer locale data put a narrow space before AM
    r"(?P<half>[AaPp])\.?[Mm]\.?)?(?: ?(?P<zone>[Zz]|[A-Z]{3,5}|(?:UTC|GMT)? ?[-+]\d\d?(?::?\d\d)?)(?: UTC)?)?"
)
_CLOCK = re.compile(CLOCK)
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = re.compile(
    rf"\[?(?:[a-z]{{3}},? )?(?:\d{{1,4}}([-/.])\d\d?\1\d{{1,4}}(?![\d.])"
    rf"|\d\d?[- /]{_MONTH}[- /]\d\d|{_MONTH} +\d\d?,? \d)"
    r"|(?:19|20)\d{6}[T_ -]\d{6}",
    re.IGNORECASE,
)


def is_date(text: str) -> bool:
    """Whether the text starts with a date."""
    return _DATE.match(text) is not None


def is_clock(text: str) -> bool:
    return _CLOCK.fullmatch(text) is not None
