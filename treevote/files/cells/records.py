"""One line that names its own cells, as a dictionary. A time and an MQTT topic may stand before its payload.

2026-03-14T08:00:00Z zigbee2mqtt/hall {"temperature": 19.1}
08:00:00.120 -> Temp: 18.78 C  Humidity: 39.9 %
room,host=a temp=18.47,hum=39i 1773475200000000000
"""

import re
from collections.abc import Sequence
from typing import Any

import msgspec

from treevote.errors import Message
from treevote.files.cells.dates import is_date
from treevote.files.cells.numbers import UNIT, is_reading, is_value
from treevote.files.cells.position import MAX_DEPTH, MAX_RECORD_BYTES, Dialect

Fields = dict[str, Any]

JSON = msgspec.json.Decoder(dict)
TOO_DEEP = Message("its record is nested more than {limit} deep.", limit=MAX_DEPTH)
TOO_LONG = Message("its record is longer than {limit} bytes.", limit=MAX_RECORD_BYTES)
_NO_RECORD = Message("it is not a whole record like the other lines.")

_DATE = r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}[T _]|(?:[A-Z][a-z]{2} +){1,2}\d\d? "
_ZONE = r"Z|[-+]\d\d:?\d\d|(?: [A-Z]{3,4})? \d{4}(?= [^\W\d])| UTC"
_CLOCK = rf"\d\d?:\d\d(?::\d\d(?:\.\d+|,\d{{3}}(?= ))?)?(?: [AP]M)?(?:{_ZONE})?"
_GAP = r"\]?(?: *+(?:-?>|[,;|:]|- )\s*+|\s++)"
# A bare number is a time only before a name, since it may also be the first of several readings.
_STAMP = re.compile(rf"\[? *+(?:((?P<date>{_DATE})?{_CLOCK})(?:{_GAP}|\]?$)|(\d++(?:\.\d++)?+){_GAP}(?=[^\W\d]|[{{/]))")
# The stamps of a serial monitor and of a node's own record, which stand before any kind of line.
_MONITOR = re.compile(r"\S+ ->|\S{19}\.\d{3}Z ")
_TOPIC = re.compile(r"""((?=[^\s/]*+/)[^\s{=,;"]++(?<!:)(?:(?: [^\W\d]\w*+){0,3} \w++/\S*+)?)\s++(?=\S)""")
_WORD = r"[^\W\d][\w./%°-]*+(?: ?[(\[][^()\[\]\s]{0,20}[)\]])?+"
_PAIR = re.compile(
    rf"(?<![\w./%°-])((?:[^\W\d]\w*+ ){{1,2}}{_WORD}(?= ?:| =)|{_WORD}) *+[:=]\s*+"
    rf"""(?:"([^"]*+)"|([^\s,;|=:"]++(?:[,:]\d[^\s,;|=:]*+| \d\d?:\d[\d:.]*+)*+(?![:=]| =)"""
    rf"(?:(?<=\d) (?:{UNIT}(?![\w/]| ?[:=])|[^\W\d][\w/]{{0,5}}(?= ?[,;|\t]|  | ?$)))?))"
)
# Readings parted by commas or semicolons: not one with a decimal comma, nor a time's zone or year and then its row.
_READINGS = re.compile(r"(?![-+]?\d++,\d++$|(?:[-+]\d\d|19|20)\d\d[,;])[-+\d.]++(?:[,;] ?[-+\d.]++)++")
_INFLUX_NAME = r"(?:[^\s,=\\]|\\.)++"
_INFLUX_PAIR = re.compile(rf',?({_INFLUX_NAME})=("(?:[^"\\]|\\.)*+"|{_INFLUX_NAME})')
_INFLUX = re.compile(
    rf"(?P<name>{_INFLUX_NAME})(?P<tags>(?:,{_INFLUX_NAME}={_INFLUX_NAME})*+) (?P<fields>(?:{_INFLUX_PAIR.pattern})++)"
    r"(?: (?P<time>\d{9,19}))?"
)
_INFLUX_SWITCHES = {"t": "true", "T": "true", "f": "false", "F": "false"}
_NOT_JSON = re.compile(r"(?<=[:,\[]) *+(?:(True|False)|-?(?:NaN|nan|Infinity|inf|None))(?= *+[,\]}])")
_OWN_TIMES = {"time", "Time", "timestamp", "ts", "last_seen", "last_updated"}
_LINES_COMPARED = 30


def keyed_dialect(head: Sequence[str]) -> tuple[Dialect, int] | None:
    """The dialect and the place of the first record among a file's first lines, if most of those are records."""
    lines = {n: line.strip() for n, line in enumerate(head) if any(map(str.isalnum, line)) and line[0] != "#"}
    last = list(lines.values())[-_LINES_COMPARED:]
    # A stamp before bare readings may also start a row under a header.
    ends = [_STAMP.match(line) for line in [*[*lines.values()][:1], *last[-1:]]]
    is_monitored = bool(last) and all(each and _precedes_any_line(each) for each in ends)
    topics = [found[1] for line in last if (found := _TOPIC.match(line))]
    # Paths that repeat are topics. Others are ids.
    has_topics = 2 * len(topics) > len(last) >= 2 * len(set(topics)) and is_value(last[-1].rpartition(" ")[2])
    if not (is_monitored or has_topics or 2 * sum(map(_is_plainly_keyed, last)) > len(last)):
        return None
    records = {n: record for n, line in lines.items() if isinstance(record := record_of(line), dict) and record}
    tags = ["topic"] * any("topic" in record for record in records.values())
    for found in (_INFLUX.fullmatch(lines[n]) for n, record in records.items() if "measurement" in record):
        tags += ["measurement", *_influx_pairs(found["tags"])] if found else []
    # What stands above the first record is a banner, unless it is a record past the limits.
    first = next((n for n, line in lines.items() if n in records or "{" in line), 0)
    return Dialect(is_keyed=True, tags=tuple(dict.fromkeys(tags))), first


def record_of(line: str) -> Fields | Message:
    """The line's cells, with "time" and "topic" for what stands before its payload, or why it is no record."""
    if len(line) > MAX_RECORD_BYTES:
        return TOO_LONG
    own, rest = dict[str, Any](), line.strip()
    if stamp := _STAMP.match(rest):
        own["time"], rest = stamp[1] or stamp[3], rest[stamp.end() :]
    if (brace := rest.find('{"')) > 0 and "=" not in (before := rest[:brace].strip(" \t,;:")):
        own["topic" if "/" in before or " " not in before else "source"], rest = before, rest[brace:]
    elif topic := _TOPIC.match(rest):
        own["topic"], rest = topic[1], rest[topic.end() :]
    payload = payload_of(rest, "topic" in own)
    if isinstance(payload, Message) or not own or not payload:
        return payload
    if stamp and stamp["date"]:
        # A device's own clock is often wrong, or in another zone.
        for key in _OWN_TIMES.intersection(payload):
            del payload[key]
    return own | payload


def payload_of(text: str, has_topic: bool) -> Fields | Message:
    """The cells of a JSON object, of pairs, or of bare readings. Under a topic, any other text is a value too."""
    if text.startswith("{"):
        return _json(text)
    if is_reading(text):
        return {"value": text}
    if "=" in text and (found := _INFLUX.fullmatch(text)) and (found["time"] or found["tags"]):
        time = {"time": found["time"]} if found["time"] else {}
        return {**time, "measurement": found["name"], **_influx_pairs(found["tags"]), **_influx_pairs(found["fields"])}
    if pairs := list(_PAIR.finditer(text)):
        source = text[: pairs[0].start()].strip(" \t,;|:[]-")
        return ({"source": source} if source else {}) | {pair[1]: pair[2] or pair[3] for pair in pairs}
    cells = [cell.strip() for cell in text.split(next((mark for mark in "\t;|," if mark in text), None))]
    if len(cells) == 2 and not has_topic and " " in text and text[0].isalpha() and is_reading(cells[1]):
        return {"topic": cells[0], "value": cells[1]}
    n_values = sum(is_value(cell) or is_date(cell) for cell in cells)
    if 2 * n_values > len(cells) > 1 and any(map(is_reading, cells)):
        return {f"value {place}": cell for place, cell in enumerate(cells, 1)}
    if has_topic:
        return {"value": text}
    return _NO_RECORD if any(map(str.isalnum, text)) else {}


def _json(text: str, is_mended: bool = False) -> Fields | Message:
    try:
        return JSON.decode(text)
    except RecursionError:
        return TOO_DEEP
    except msgspec.DecodeError:
        # Programs also print NaN, which JSON lacks, and Python's own dictionaries.
        text = _NOT_JSON.sub(lambda word: (word[1] or "null").lower(), text if '"' in text else text.replace("'", '"'))
        return _NO_RECORD if is_mended else _json(text, is_mended=True)


def _influx_pairs(text: str) -> Fields:
    pairs = {}
    for key, value in _INFLUX_PAIR.findall(text):
        whole = value[:-1] if value[-1] in "iu" and value[:-1].lstrip("-").isdecimal() else value
        pairs[key.replace("\\", "")] = _INFLUX_SWITCHES.get(value) or whole.strip('"').replace("\\", "")
    return pairs


def _precedes_any_line(stamp: re.Match[str]) -> bool:
    is_spaced = bool(stamp[1]) and stamp[0].rstrip("] ") in (stamp[1], f"[{stamp[1]}")
    return bool(_MONITOR.match(stamp.string) or (is_spaced and _READINGS.fullmatch(stamp.string, stamp.end())))


def _is_plainly_keyed(line: str) -> bool:
    """Whether the line could not as well be a row of a table, such as one whose ids are like GO:0008150."""
    stamp = _STAMP.match(line)
    rest = line[stamp.end() :] if stamp else line
    if re.match(r"""[^"{,;]*+\{ *+["'][^"']*+["'] *+:""", rest):
        return rest.endswith("}") or (rest[0] == "{" and rest[-1] != ",")
    if len(line) > MAX_RECORD_BYTES:
        return False
    is_dated = bool(stamp and stamp[1])
    if stamp and stamp[0][-1] == " " and _TOPIC.match(rest):
        return stamp[0].rstrip()[-1] not in ",;|"
    pairs = list(_PAIR.finditer(rest))
    if (found := _INFLUX.fullmatch(rest)) and found["time"]:
        return True
    if (
        not pairs
        or re.search(r"\w", rest[pairs[-1].end() :])
        or re.search(r"[,;|\t].*\w", rest[: pairs[0].start()][:200])
    ):
        return False
    return len(pairs) > 1 or (not pairs[0].start() and (is_dated or bool(re.search("=|: ", rest))))
