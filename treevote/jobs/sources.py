"""The files, frames or arrays of a job in one process, read as the nodes of a fleet would read them."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from treevote.files.cells.options import ReadOptions
from treevote.files.cells.table import Table
from treevote.files.logs.log_files import LogFiles
from treevote.files.logs.options import LogOptions
from treevote.files.logs.view import read_view, windows_of
from treevote.protocol.job import Period
from treevote.views.features import Features
from treevote.views.model import Model
from treevote.windows.length import agreed_length

_KEPT_BYTES = 128 << 20  # of the readings that wait for the length of window to be agreed


@dataclass(frozen=True)
class Sources:
    """By each view's name: a file, a frame's cells, or features that need no reading and have no windows."""

    tables: Mapping[str, Path | Table | Features]
    readings: Mapping[str, ReadOptions]
    log: LogOptions
    on_read: Callable[[str], None] | None = None
    reads_again: bool = False  # the logs will be read with their models, for which their summaries are kept
    _logs: dict[str, LogFiles] = field(default_factory=dict)

    def with_length(self, period: Period | None) -> Period | None:
        """The period, with the length of window that a fleet would choose if it leaves that open."""
        if period is None or period.window_ms:
            return period
        logs, lengths_ms, kept_bytes = list(map(self._log, self.tables)), [], 0
        likely_ms, now_us = agreed_length(files.likely_length(period) for files in logs), time.time_ns() // 1_000
        for files in logs:
            lengths_ms.append(files.proposal(period, likely_ms, now_us))
            kept_bytes += files.kept.size_bytes if files.kept else 0
            if kept_bytes > _KEPT_BYTES and files is not logs[0]:
                files.kept = None
        return msgspec.structs.replace(period, window_ms=agreed_length(lengths_ms))

    def read(self, period: Period | None, models: Mapping[str, Model] | None = None) -> dict[str, Features]:
        """A view that has a model is read as it was when that was learnt."""
        if period is not None and models:
            # Together, since a log that is written on change holds its last values until the newest row of any.
            logs = [(self._log(name), _recipe(models, name)) for name in self.tables]
            return dict(zip(self.tables, windows_of(logs, period), strict=True))
        views = {}
        for name, table in self.tables.items():
            if self.on_read:
                self.on_read(name)
            if isinstance(table, Features):
                views[name] = table
            elif period is not None:
                [views[name]] = windows_of([(self._log(name), b"")], period, keeps=self.reads_again)
            else:
                views[name] = read_view(table, self.readings[name], self.log, None, _recipe(models or {}, name))
        return views

    def _log(self, name: str) -> LogFiles:
        table = self.tables[name]
        assert not isinstance(table, Features)
        return self._logs.setdefault(name, LogFiles(table, self.readings[name], self.log))


def _recipe(models: Mapping[str, Model], name: str) -> bytes:
    return models[name].recipe if name in models else b""
