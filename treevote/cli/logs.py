"""A daemon's log on standard error: one line an event, plain or JSON, whatever a peer put in the text."""

import json
import logging
from datetime import datetime
from enum import StrEnum

from treevote.phrases import printable


class LogFormat(StrEnum):
    PLAIN = "plain"
    JSON = "json"


class _Plain(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = f"{_when(record):%Y-%m-%d %H:%M:%S} {record.levelname.lower():7} {printable(record.getMessage())}"
        if record.exc_info:
            return "\n  ".join([line, *map(printable, self.formatException(record.exc_info).splitlines())])
        return line


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        time = _when(record).isoformat(timespec="milliseconds")
        event = {"time": time, "level": record.levelname.lower(), "message": record.getMessage()}
        if record.exc_info:
            event["exception"] = self.formatException(record.exc_info)
        return json.dumps(event)


def start_logging(form: LogFormat) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Json() if form is LogFormat.JSON else _Plain())
    logging.basicConfig(handlers=[handler], force=True)
    logging.getLogger("treevote").setLevel(logging.INFO)
    logging.captureWarnings(True)


def _when(record: logging.LogRecord) -> datetime:
    return datetime.fromtimestamp(record.created).astimezone()
