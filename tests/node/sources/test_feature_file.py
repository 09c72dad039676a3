import os
import pickle
import subprocess
import sys
from datetime import UTC, datetime

import numpy as np
import pytest

from treevote.errors import InputError
from treevote.files.cells.options import ReadOptions
from treevote.files.logs.options import LogOptions
from treevote.files.logs.view import read_view
from treevote.node.sources.child_process import Child
from treevote.node.sources.feature_file import FeatureFile
from treevote.protocol.job import Period, SnapshotRequest
from treevote.views import holding_of

pytestmark = pytest.mark.slow

START_S, MINUTE = 1_772_352_000, Period(60_000)


def rows(first, stop, start_s=START_S):
    moments = {n: datetime.fromtimestamp(start_s + 10 * n, UTC).isoformat() for n in range(first, stop)}
    return "".join(f"{moment},{n // 60 % 2 * 9}.{n * 7 % 10},{n}\n" for n, moment in moments.items())


@pytest.fixture
def logger(tmp_path):
    """A file that is held open, as a logger holds it."""
    with (tmp_path / "log.csv").open("w", buffering=1) as file:
        file.write("time,temp,seq\n")
        yield file


@pytest.fixture
def calls(monkeypatch):
    found, call = [], Child.call
    monkeypatch.setattr(Child, "call", lambda self, work, what: found.append(what) or call(self, work, what))
    return found


async def test_a_log_is_followed_as_it_is_written(logger, tmp_path, calls):
    source = pickle.loads(pickle.dumps(FeatureFile(tmp_path / "log.csv")))
    with pytest.raises(InputError, match="no rows"):
        await source.check()
    logger.write(rows(0, 240) + rows(240, 241)[:27])
    logger.flush()
    assert await source.check() == 'log.csv: time in "time"; 1 feature: "temp"'
    assert source.newest_ms == 1_000 * (START_S + 2_390)

    request = SnapshotRequest(2, 0, MINUTE)
    holding, features = (
        await source.snapshot(request),
        read_view(tmp_path / "log.csv", ReadOptions(), LogOptions(), MINUTE),
    )
    expected = holding_of(features, "auto", None, request)
    assert holding.ids.texts() == expected.ids.texts()
    assert (
        holding.clustering.labels.tolist()
        == expected.clustering.labels.tolist()
        == [n // 10 % 2 + 1 for n in range(39)]
    )
    assert len((await source.snapshot(SnapshotRequest(2))).ids) == 240

    first, n_calls = START_S // 60 + 37, len(calls)
    live, stop = await source.windows(60_000, first, features.recipe)
    assert (live.ids.texts(), live.columns, stop) == (features.ids.texts()[37:], features.columns, first + 2)
    np.testing.assert_array_equal(live.values, features.values[37:])
    assert len(calls) == n_calls

    logger.write("\n" + rows(241, 242).replace(",0.7,", ",---,") + rows(242, 247))
    assert (await source.windows(60_000, stop, features.recipe))[1] == stop + 2
    assert (await source.check()).endswith("; 1 torn line (line 242); 1 row with a failed reading (line 243)")


def test_the_daemon_stays_free_of_the_large_libraries(logger, tmp_path):
    logger.write(rows(0, 240))
    program = (
        "import asyncio, pathlib, sys; from treevote.node.sources.feature_file import FeatureFile;"
        "from treevote.protocol.job import *; source = FeatureFile(pathlib.Path('log.csv'));"
        "holding = asyncio.run(source.snapshot(SnapshotRequest(2, 0, Period(60_000))));"
        "print(len(holding.ids), {'pandas', 'pyarrow', 'scipy', 'sklearn'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True) == "39 set()\n"


async def test_a_child_stays_for_the_next_piece_of_work_until_it_is_closed():
    child = Child(linger_s=600)
    pid = await child.call(os.getpid, "Asking")
    assert await child.call(os.getpid, "Asking") == pid
    await child.close()
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)
