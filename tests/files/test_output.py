import csv
import gzip
import os
import stat
import threading
import tracemalloc
from contextlib import nullcontext
from pathlib import Path

import msgspec
import numpy as np
import pytest

from treevote.ensemble.ids import Ids
from treevote.ensemble.voting.tally import SparseTally
from treevote.errors import InputError, RunError
from treevote.files import output
from treevote.files.inputs.ensemble import read_numbering
from treevote.files.output import check_writable, write_atomically, write_consensus, write_labels, write_memberships
from treevote.files.truth import read_truth
from treevote.protocol.job import Options
from treevote.protocol.run import run_ensemble

VOTES = "id,c1,c2,c3\nz,1,1,1\nb,1,1,1\ny,1,1,2\nnobody,,,\nm,2,2,2\nn,2,2,2\n"


def test_labels_are_written_in_the_first_files_order(load, tmp_path):
    loaded = load(VOTES)
    outcome = run_ensemble(loaded.ensemble, Options(k=2, method="geometric"))
    write_labels(tmp_path / "out.csv", outcome, loaded.first_order)
    write_memberships(tmp_path / "shares.tsv.gz", outcome, loaded.first_order)
    assert (tmp_path / "out.csv").read_text() == (
        "id,cluster,confidence\nz,0,1.0\nb,0,1.0\ny,0,0.6667\nnobody,,\nm,1,1.0\nn,1,1.0\n"
    )
    lines = gzip.decompress((tmp_path / "shares.tsv.gz").read_bytes()).decode().splitlines()
    assert lines[:1] + lines[3:5] == ["id\tcluster_0\tcluster_1", "y\t0.6667\t0.3333", "nobody\t\t"]


def test_without_ids_rows_count_from_0(tmp_path):
    write_consensus(tmp_path / "out.csv", None, np.array([1, -1, 0]))
    assert (tmp_path / "out.csv").read_text() == "id,cluster\n0,1\n1,\n2,0\n"


@pytest.mark.parametrize("name", ["out.csv", "out.tsv", "out.csv.gz"])
def test_awkward_ids_stay_text_and_read_back_unchanged(name, tmp_path):
    texts = [
        "=1+1",
        "+49",
        "-a",
        "@x",
        "'=y",
        "'z",
        "-5",
        "007",
        "NA",
        "a,b",
        'q"',
        "x\ny",
        "é;ü",
        "# no",
        "id",
        "Total",
    ]
    ids, _ = Ids.sort(texts)
    labels = np.arange(len(texts)) % 3
    write_consensus(tmp_path / name, ids, labels)
    numbering = read_numbering(tmp_path / name)
    assert (numbering.ids.texts(), numbering.clusters.tolist()) == (ids.texts(), labels.tolist())
    assert read_truth(tmp_path / name, ids, len(ids)).labels.tolist() == (labels + 1).tolist()
    if name == "out.csv":
        with (tmp_path / name).open(newline="", encoding="utf-8") as file:
            assert [row[0] for row in csv.reader(file) if row[0][0] in "=+-@"] == ["-5"]


def test_a_failed_write_leaves_the_old_file_and_nothing_else(save, tmp_path):
    def content():
        yield "half"
        raise OSError(28, "No space left on device")

    path = save("old")
    with pytest.raises(RunError, match="No space left"):
        write_atomically(path, content())
    assert (path.read_text(), list(tmp_path.iterdir())) == ("old", [path])


def test_a_replaced_file_keeps_its_permissions_and_its_links(save, tmp_path):
    path = save("old")
    path.chmod(0o600)
    (tmp_path / "link.csv").symlink_to(path)
    write_atomically(tmp_path / "link.csv", "new")
    assert (path.read_text(), stat.S_IMODE(path.stat().st_mode)) == ("new", 0o600)


def test_an_open_file_descriptor_is_added_to_and_not_emptied(save):
    path = save("old\n")
    with path.open("a") as file:
        write_atomically(Path(f"/dev/fd/{file.fileno()}"), "new\n")
    assert path.read_text() == "old\nnew\n"


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    check_writable([pipe], [])
    writer = threading.Thread(target=write_atomically, args=(pipe, "through"))
    writer.start()
    assert pipe.read_text() == "through"
    writer.join()
    assert pipe.is_fifo()


@pytest.mark.parametrize(
    ("outputs", "cause"),
    [
        (["labels.csv"], "would replace the input"),
        (["link.csv"], "would replace the input"),
        (["twin.csv"], "would replace the input"),
        (["a.csv", "folder/../a.csv"], "would replace another output"),
        (["absent/a.csv"], "does not exist"),
        (["labels.csv/a.csv"], "cannot be written"),
        (["folder"], "is a folder"),
        (["a.xlsx"], "does not write .xlsx"),
        (["a" * 300], "cannot be written"),
    ],
)
def test_a_path_that_cannot_safely_be_written_is_refused_beforehand(outputs, cause, save, tmp_path):
    source = save("id,cluster\n")
    (tmp_path / "link.csv").symlink_to(source)
    (tmp_path / "twin.csv").hardlink_to(source)
    (tmp_path / "folder").mkdir()
    before = set(tmp_path.rglob("*"))
    with pytest.raises(InputError, match=cause):
        check_writable([None, *(tmp_path / name for name in outputs)], [source, None])
    assert set(tmp_path.rglob("*")) == before


def test_names_make_a_last_column_and_stay_text(load, tmp_path):
    loaded = load(VOTES)
    outcome = msgspec.structs.replace(
        run_ensemble(loaded.ensemble, Options(k=2, method="geometric")), names={1: '=a,"b"'}
    )
    write_labels(tmp_path / "out.csv", outcome, loaded.first_order)
    lines = (tmp_path / "out.csv").read_text().splitlines()
    assert [lines[n] for n in (0, 1, 4, 5)] == [
        "id,cluster,confidence,name",
        "z,0,1.0,",
        "nobody,,,",
        '''m,1,1.0,"'=a,""b"""''',
    ]
    assert read_numbering(tmp_path / "out.csv").names == outcome.names


def test_any_rows_are_written_guarded(tmp_path):
    output.write_rows(tmp_path / "t.csv", ["id", "name"], [("a\rb", None), (-1, "@x"), (0.5, "")])
    assert (tmp_path / "t.csv").read_bytes() == b"""id,name\n"a\rb",\n-1,'@x\n0.5,\n"""


def test_memberships_are_written_a_block_at_a_time_in_any_order(load, tmp_path, monkeypatch):
    n_objects, n_clusters = 3_000, 500
    labels = np.arange(n_objects) % n_clusters
    votes = 3 * np.eye(n_clusters, dtype=np.uint8)[labels]
    votes[::2, 0] += 1
    every = list(range(n_clusters))
    outcome = run_ensemble(load(VOTES).ensemble, Options(k=2))
    outcome = msgspec.structs.replace(
        outcome, ids=None, labels=labels, clusters=every, columns=every, tally=SparseTally.of(votes)
    )
    order = np.random.default_rng(0).permutation(n_objects)
    monkeypatch.setattr(output, "_BLOCK_CELLS", 10_000)
    tracemalloc.start()
    write_memberships(tmp_path / "m.csv", outcome, order)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 8 * votes.size / 4
    written = np.loadtxt(tmp_path / "m.csv", delimiter=",", skiprows=1)
    assert np.array_equal(written, np.column_stack([order, (votes / votes.sum(axis=1, keepdims=True))[order]]))


@pytest.mark.parametrize(
    ("content", "is_own"),
    [
        ("", True),
        ("id,cluster,confidence\na,0,1.0\n", True),
        ('\ufeff"id";"cluster";"confidence";"name"\r\na;0;1;oak\r\n', True),
        ("id,cluster,name,confidence,voters\n", True),
        ("id\tcluster_0\tcluster_1\na\t\t\nb\t1.0\t0.0\n", True),
        ("id,cluster\na,0\n", False),
        ("id,cluster_0,cluster_1\na,0,1\n", False),
        ("id,cluster,confidence,remarks\na,0,1.0,look again\n", False),
        ("<!doctype html><title>My thesis</title>", False),
    ],
)
def test_only_an_earlier_output_is_replaced_unforced(content, is_own, save):
    for path in (save(content), save(gzip.compress(content.encode()), "a.csv.gz")):
        check_writable([path], [], force=True)
        with nullcontext() if is_own else pytest.raises(InputError, match="--force"):
            check_writable([path], [])


@pytest.mark.parametrize("name", ["r.csv.zst", "r.csv.xz", "r.xlsx.gz", "r.npz"])
def test_nothing_is_written_under_a_name_that_could_not_be_read_back(name, tmp_path):
    with pytest.raises(InputError, match="does not write"):
        check_writable([tmp_path / name], [])
