"""The files, frames or arrays of a job in one process, read as the nodes of a fleet would read them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import msgspec

from treevote.files.cells.options import ReadOptions
from treevote.files.cells.table import Table
from treevote.files.logs.options import LogOptions
from treevote.files.logs.view import proposal, read_view, read_views
from treevote.protocol.job import Period
from treevote.views.features import Features
from treevote.views.model import Model
from treevote.windows.length import agreed_length


@dataclass(frozen=True)
class Sources:
    """By each view's name: a file, a frame's cells, or features that need no reading and have no windows."""

    tables: Mapping[str, Path | Table | Features]
    readings: Mapping[str, ReadOptions]
    log: LogOptions
    on_read: Callable[[str], None] | None = None

    def with_length(self, period: Period | None) -> Period | None:
        """The period, with the length of window that a fleet would choose if it leaves that open."""
        if period is None or period.window_ms:
            return period
        lengths_ms = [proposal(table, reading, self.log, period) for table, reading, _ in self._logs({})]
        return msgspec.structs.replace(period, window_ms=agreed_length(lengths_ms))

    def read(self, period: Period | None, models: Mapping[str, Model] | None = None) -> dict[str, Features]:
        """A view that has a model is read as it was when that was learnt."""
        if period is not None and models:
            # Together, since a log that is written on change holds its last values until the newest row of any.
            return dict(zip(self.tables, read_views(self._logs(models), self.log, period), strict=True))
        views = {}
        for name, table in self.tables.items():
            if self.on_read:
                self.on_read(name)
            if isinstance(table, Features):
                views[name] = table
            else:
                views[name] = read_view(table, self.readings[name], self.log, period, _recipe(models or {}, name))
        return views

    def _logs(self, models: Mapping[str, Model]) -> list[tuple[Path | Table, ReadOptions, bytes]]:
        logs = []
        for name, table in self.tables.items():
            assert not isinstance(table, Features)
            logs.append((table, self.readings[name], _recipe(models, name)))
        return logs


def _recipe(models: Mapping[str, Model], name: str) -> bytes:
    return models[name].recipe if name in models else b""
