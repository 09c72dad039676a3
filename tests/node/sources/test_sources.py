import asyncio
import os
import pickle
import subprocess
import sys
import threading
from functools import partial

import numpy as np
import pandas as pd
import pytest

from treevote.errors import InputError
from treevote.node.sources.child_process import in_child
from treevote.node.sources.feature_file import FeatureArray, FeatureFile
from treevote.node.sources.function import Function
from treevote.node.sources.label_file import LabelFile
from treevote.node.sources.watched_file import Patience
from treevote.protocol.job import SnapshotRequest
from treevote.wire.threads import in_thread

EAGER = Patience(quiet_s=0)


def seen(holding):
    return holding.ids and holding.ids.texts(), holding.clustering.labels.tolist()


async def test_a_label_file_follows_its_changes_and_says_why_it_cannot_vote(tmp_path, caplog):
    path = tmp_path / "labels.csv"
    source = pickle.loads(pickle.dumps(LabelFile(path, patience=EAGER)))
    path.write_text("id,cluster\nb,x\na,y\nc,x\n")
    assert await source.check() == "labels.csv: 3 objects, 2 clusters"
    assert seen(await source.snapshot(SnapshotRequest(None, 0))) == (["a", "b", "c"], [1, 2, 2])
    path.write_text("id,cluster\nb,x\nb,y\n")
    with pytest.raises(InputError, match="line 3: object … appears again"):
        await source.snapshot(SnapshotRequest(None, 0))
    assert 'object "b" appears again' in caplog.text


@pytest.mark.slow
def test_a_node_reads_its_labels_without_loading_pandas(tmp_path):
    (tmp_path / "labels.csv").write_text("1\n1\n2\n")
    os.utime(tmp_path / "labels.csv", (0, 0))
    program = (
        "import asyncio, pathlib, sys; from treevote.node.sources.label_file import LabelFile;"
        "print(asyncio.run(LabelFile(pathlib.Path('labels.csv')).check()), {'pandas', 'sklearn'} & set(sys.modules))"
    )
    printed = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
    assert printed == "labels.csv: 3 objects, 2 clusters set()\n"


@pytest.mark.slow
async def test_a_feature_file_is_clustered_into_the_nodes_own_count_before_the_runs(tmp_path):
    (tmp_path / "f.csv").write_text("id;x\nd;9,1\na;0,1\nc;9,0\nb;0,2\n")
    source = FeatureFile(tmp_path / "f.csv", n_clusters=2, patience=EAGER)
    assert await source.check() == 'f.csv: 4 objects; ids in "id"; 1 feature: "x"'
    assert seen(await source.snapshot(SnapshotRequest(3, 0))) == (["a", "b", "c", "d"], [1, 1, 2, 2])


async def test_features_in_memory_take_the_runs_count():
    assert seen(await FeatureArray(np.array([[0], [50], [1], [99]])).snapshot(SnapshotRequest(3, 0))) == (
        None,
        [1, 2, 1, 3],
    )


def lingering(pipe):
    """Work that says its process id on a pipe, then holds the pipe open for as long as it lives."""
    os.mkfifo(pipe)
    return partial(
        exec,
        f"import os, signal; print(os.getpid(), file=(f := open({str(pipe)!r}, 'w')), flush=True); signal.pause()",
        {},
    )


async def test_cancelling_kills_the_child(tmp_path):
    working = asyncio.create_task(in_child(lingering(tmp_path / "pipe"), "Waiting"))
    with await in_thread((tmp_path / "pipe").open) as pipe:
        pid = int(await in_thread(pipe.readline))
        working.cancel()
        await asyncio.wait([working])
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)


def test_the_child_ends_when_its_daemon_is_killed(tmp_path):
    program = "import asyncio, pickle, sys; from treevote.node.sources.child_process import in_child;"
    program += "asyncio.run(in_child(pickle.load(sys.stdin.buffer), 'Waiting'))"
    with subprocess.Popen([sys.executable, "-c", program], stdin=subprocess.PIPE) as daemon:
        daemon.stdin.write(pickle.dumps(lingering(tmp_path / "pipe")))
        daemon.stdin.close()
        with (tmp_path / "pipe").open() as pipe:
            pipe.readline()
            daemon.kill()
            assert pipe.read() == ""


async def test_a_child_that_is_killed_is_a_reason_to_abstain():
    with pytest.raises(InputError, match="Clustering was killed"):
        await in_child(partial(exec, "import os; os.kill(os.getpid(), 9)", {}), "Clustering")


async def coroutine(k, seed):
    return [k, seed, k]


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda: ["x", None, "y"], (None, [1, 0, 2])),
        (lambda k: np.arange(3) % k, (None, [1, 2, 1])),
        (coroutine, (None, [1, 2, 1])),
        (lambda: {"b": 4, "a": 5, "c": 4}, (["a", "b", "c"], [1, 2, 2])),
        (lambda: pd.Series([4, 5, 4], index=[10, 9, 11]), (["9", "10", "11"], [1, 2, 2])),
        (lambda: pd.Series([4, 5, 4]), (None, [1, 2, 1])),
    ],
)
async def test_a_function_may_return_any_container_of_labels(function, expected):
    assert seen(await Function(function).snapshot(SnapshotRequest(2, 7))) == expected


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda: 1 / 0, "raised ZeroDivisionError"),
        (lambda: None, "single NoneType"),
        (lambda: [], "no labels"),
        (lambda: {1: "x", "1": "y"}, "ids must be distinct"),
    ],
)
async def test_a_function_that_fails_is_a_reason_to_abstain(function, cause):
    with pytest.raises(InputError, match=cause):
        await Function(function).snapshot(SnapshotRequest(None, 0))


async def test_a_function_is_not_called_while_an_abandoned_call_still_runs():
    entered, release, events = threading.Event(), threading.Event(), []

    def sense():
        events.append("in")
        entered.set()
        release.wait()
        events.append("out")
        return [0, 1]

    source = Function(sense)
    first = asyncio.create_task(source.snapshot(SnapshotRequest(None, 0)))
    await in_thread(entered.wait)
    first.cancel()
    entered.clear()
    second = asyncio.create_task(source.snapshot(SnapshotRequest(None, 0)))
    assert not await in_thread(partial(entered.wait, 0.05))
    release.set()
    await second
    assert events == ["in", "out", "in", "out"]
