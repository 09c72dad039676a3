import pytest

from treevote.files.cells.options import ReadOptions
from treevote.files.logs.options import LogOptions
from treevote.files.logs.view import read_view
from treevote.protocol.job import Period


@pytest.fixture
def view(tmp_path):
    """Reads lines as a log in UTC, with windows of so many seconds or with none."""

    def read(lines, window_s=None, reading=None, name="log.csv", **log):
        path = tmp_path / name
        path.write_bytes(lines if isinstance(lines, bytes) else "".join(f"{line}\n" for line in lines).encode())
        period = window_s and Period(round(1_000 * window_s))
        return read_view(path, reading or ReadOptions(), LogOptions(**{"timezone": "UTC", **log}), period)

    return read
