"""No measurement leaves a node: every reading here holds known digits, and nothing that any link carries may."""

import os
import struct
from functools import partial

import numpy as np
import pytest

from tests.fleets import real_fleet
from treevote.coordinator.client import ask, load_run
from treevote.coordinator.status import RunRequest
from treevote.coordinator.topology.plan import Topology
from treevote.errors import InputError
from treevote.files.cells.options import ReadOptions
from treevote.files.logs.options import LogOptions
from treevote.files.logs.view import read_view
from treevote.node.sources.discretion import discreet, discreetly
from treevote.node.sources.feature_file import FeatureFile
from treevote.node.sources.function import Function
from treevote.node.sources.label_file import LabelFile
from treevote.protocol.job import Options, Period, SnapshotRequest
from treevote.wire import codec
from treevote.wire.link import Link
from treevote.wire.messages import StartRun

PLANTED = "531942"  # with three more digits, still too small for seconds from the Unix epoch
NUMBERS = np.random.default_rng(0).permutation(900)[:60] + 100
WHOLE, FRACTIONS = [f"{PLANTED}{n}" for n in NUMBERS], [f"{n}.{PLANTED}" for n in NUMBERS]
TIMES = [f"2026-03-14 08:{n:02}:00" for n in range(60)]
PATIENTS = [f"p{n}" for n in range(60)]


def table(header, *columns):
    return "\n".join([header, *map(",".join, zip(*columns, strict=True)), ""]).lstrip()


FILES = {
    "last_says_index": table("patient,glucose,body_mass_index", PATIENTS, FRACTIONS, FRACTIONS[::-1]),
    "whole_index": table("glucose,body_mass_index", FRACTIONS, WHOLE),
    "repeated_index": table("heat_index,x", [WHOLE[0], *WHOLE[:-1]], FRACTIONS),
    "sorted_by_time": table("time,age", sorted(WHOLE), FRACTIONS),
    "reaction_time": table("reaction_time,x", sorted(FRACTIONS), FRACTIONS),
    "named_sample": table("sample,x", FRACTIONS, FRACTIONS[::-1]),
    "named_cells": table("x,cells", FRACTIONS, WHOLE),
    "with_units": table("weight,x", [f"{n} g" for n in WHOLE], FRACTIONS),
    "as_pairs": table("pressure,x", [f"{n}/80" for n in WHOLE], FRACTIONS),
    "no_header": table("", FRACTIONS, WHOLE),
    "header_of_readings": table("", [f"{FRACTIONS[0]} C", *FRACTIONS[1:]], [f"<{WHOLE[0]}", *WHOLE[1:]]),
    "bad_cell": table("id,x", PATIENTS, [*FRACTIONS[:-1], f"~{PLANTED}"]),
    "open_quote": table("id,x", PATIENTS, [*FRACTIONS[:-2], f'"{PLANTED}', "1"]),
    "long_line": table("id,x", PATIENTS, [*FRACTIONS[:-1], f"{PLANTED},{PLANTED}"]),
    "log": table("time,heat_index,y", TIMES, WHOLE, [*FRACTIONS[:-2], f"{PLANTED}x", f"{PLANTED},{PLANTED}"]),
    "log_of_swapped_cells": table("time,x", [*TIMES[:-1], FRACTIONS[0]], [*FRACTIONS[:-1], TIMES[-1]]),
    "long_log": table("time,sensor,value", TIMES, [*["a", "b"] * 29, "a", f"b{WHOLE[0]}"], FRACTIONS),
}


@pytest.mark.parametrize("header", [None, True])
@pytest.mark.parametrize("name", FILES)
def test_neither_ids_nor_errors_hold_a_reading(name, header, tmp_path):
    path, reading = tmp_path / "data.csv", ReadOptions(header=header)
    path.write_text(FILES[name])
    for period in (None, Period(120_000)):
        try:
            ids = discreetly(partial(read_view, path, reading, LogOptions(), period), path, reading).ids
            said = "" if ids is None else " ".join(ids.texts())
        except InputError as error:
            said = str(error)
        assert PLANTED not in said


def test_the_ids_of_a_table_of_patients_are_the_patients(tmp_path):
    for ids in (PATIENTS, [str(n) for n in NUMBERS]):
        (tmp_path / "f.csv").write_text(table("patient,glucose,body_mass_index", ids, FRACTIONS, WHOLE))
        features = read_view(tmp_path / "f.csv", ReadOptions(), LogOptions(), None)
        assert (set(features.ids.texts()), features.used) == (set(ids), ["glucose", "body_mass_index"])


@pytest.mark.parametrize(
    ("words", "sent"),
    [
        (
            'f-2.csv, line 12: object "31.4" appears again (first on line 4).',
            'f-2.csv, line 12: object "…" appears again (first on line 4).',
        ),
        ('column "pm2.5" and "a"b" and "21.5" hold text.', 'column "pm2.5" and "…" and "…" hold text.'),
        ("it cannot be read (Expected 2 columns, got 3: a,17,18).", "it cannot be read (…)."),
        ("it holds fractions such as 0.25, or 17.", "it holds fractions such as …, or …."),
        ("it has 5,000 clusters, and the limit is 4,096. Pass --id-column 1.", None),
        ("Pass --time-format '%d/%m/%y', or --columns pm2.5.", None),
    ],
)
def test_a_message_keeps_only_words_counts_lines_and_names(words, sent):
    assert discreet(words, ["pm2.5", "21.5"], ["f-2.csv"]) == (sent or words)


@pytest.mark.slow
@pytest.mark.parametrize("readings", [FRACTIONS, WHOLE])
async def test_a_label_files_measurements_are_not_its_ids(readings, tmp_path):
    (tmp_path / "f.csv").write_text(table("cluster,heat_index", ["1", "2", "3"] * 20, readings))
    os.utime(tmp_path / "f.csv", (0, 0))
    try:
        ids = (await LabelFile(tmp_path / "f.csv").snapshot(SnapshotRequest())).ids
        said = "" if ids is None else " ".join(ids.texts())
    except InputError as error:
        said = str(error)
    assert PLANTED not in said


@pytest.mark.slow
async def test_a_label_files_numbers_are_its_ids_under_a_name_that_says_so(tmp_path):
    (tmp_path / "f.csv").write_text(table("patient,cluster", WHOLE, ["1", "2", "3"] * 20))
    os.utime(tmp_path / "f.csv", (0, 0))
    assert (await LabelFile(tmp_path / "f.csv").snapshot(SnapshotRequest())).ids.texts() == sorted(WHOLE)


@pytest.fixture
def carried(monkeypatch):
    """All that arrives on any link, decrypted, with its arrays unpacked."""
    found, receive, unpack = [], Link.receive, codec.unpack

    async def receiving(self, *args, **named):
        found.append(bytes(data := await receive(self, *args, **named)))
        return data

    def unpacking(*args, **named):
        array = unpack(*args, **named)
        found.extend([array.tobytes(), str(array.tolist()).encode()])
        return array

    monkeypatch.setattr(Link, "receive", receiving)
    monkeypatch.setattr(codec, "unpack", unpacking)
    return found


@pytest.mark.slow
@pytest.mark.parametrize(
    ("names", "period", "voters"),
    [
        (["last_says_index", "bad_cell"], None, ["last_says_index"]),
        (["repeated_index", "whole_index"], None, ["repeated_index", "whole_index"]),
        (["log", "long_log"], Period(240_000), ["log", "long_log"]),
    ],
)
async def test_the_coordinator_receives_no_reading(names, period, voters, tmp_path, carried):
    for name in names:
        (tmp_path / f"{name}.csv").write_text(FILES[name])
        os.utime(tmp_path / f"{name}.csv", (0, 0))
    sources = {name: FeatureFile(tmp_path / f"{name}.csv") for name in names}
    sources["function"] = Function(lambda: float(f"{FRACTIONS[0]} C"))
    sources["fractions"] = Function(lambda: list(map(float, FRACTIONS)))
    request = RunRequest(Options(k=2, period=period), Topology(), min_nodes=1)
    async with real_fleet(tmp_path, sources) as fleet:
        outcome = load_run(fleet.state, await ask(fleet.state, StartRun(codec.wrap(request)), int))
        await fleet.status()
    assert sorted(node.name for node in outcome.nodes) == voters
    everything = b"".join(carried)
    assert f"{names[0]}.csv".encode() in everything
    assert PLANTED.encode() not in everything
    for value in map(float, FRACTIONS + WHOLE):
        assert struct.pack(">d", value) not in everything
        assert struct.pack("<d", value) not in everything
