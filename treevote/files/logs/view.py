"""One node's view, read in one go."""

from pathlib import Path

from treevote.files.inputs.features import Features, read_features
from treevote.files.logs.options import LogOptions
from treevote.files.tables.options import ReadOptions
from treevote.protocol.job import Period


def read_view(path: Path, reading: ReadOptions, log: LogOptions, period: Period | None) -> Features:
    return read_features(path, reading)
