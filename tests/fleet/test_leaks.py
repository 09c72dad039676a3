"""No cell leaves a node: every private cell here holds known digits, and nothing that any link carries may."""

import ast
import os
import struct
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import treevote
from tests.fleets import real_fleet
from treevote.coordinator.client import ask, load_run
from treevote.coordinator.status import RunRequest
from treevote.coordinator.topology.plan import Topology
from treevote.errors import InputError, Reader
from treevote.files.cells.options import ReadOptions
from treevote.files.logs.options import LogOptions
from treevote.files.logs.view import read_view
from treevote.node import sources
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
PEOPLE = [f"Ann{PLANTED}x", f"Bob{PLANTED}x", f"Cy{PLANTED}x"] * 20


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
    "people": table("time,name,temp", TIMES, PEOPLE, FRACTIONS),
    "diagnoses": table("time,diagnosis,value", TIMES, PEOPLE, FRACTIONS),
    "log_of_categories": table("time,visitor,x", TIMES, sorted(PEOPLE), FRACTIONS),
    "table_of_categories": table("id,diagnosis,x", PATIENTS, PEOPLE, FRACTIONS),
    "fixes": table("position,x", [f"N{n} E{n}" for n in WHOLE], FRACTIONS),
    "repeated_id": table("patient,x", [*PATIENTS[:-1], "p0"], FRACTIONS),
    "unread_times": table("date,x", [f"{n}/{n}/1 1:00" for n in WHOLE[:6] * 10], FRACTIONS),
    "long_log": table("time,sensor,value", TIMES, [*["a", "b"] * 29, "a", f"b{WHOLE[0]}"], FRACTIONS),
}


@pytest.mark.parametrize("header", [None, True])
@pytest.mark.parametrize("name", FILES)
async def test_neither_ids_names_nor_errors_hold_a_cell(name, header, tmp_path):
    (path := tmp_path / "data.csv").write_text(FILES[name])
    os.utime(path, (0, 0))
    reading = ReadOptions(header=header, ids_leave=True)
    source, said = FeatureFile(path, reading, in_process=True), []
    for period in (None, Period(120_000)):
        try:
            features = read_view(path, reading, LogOptions(), period)
            said += [*(features.ids.texts() if features.ids else ()), *(each.public_name for each in features.columns)]
        except InputError as error:
            said.append(error.message.worded(Reader.COORDINATOR))
    for question in (source.check, partial(source.snapshot, SnapshotRequest(99, 0, Period(120_000))), source.check):
        try:
            said.append(await question())
        except InputError as error:
            said.append(str(error))
    assert PLANTED not in str(said)


def test_the_ids_of_a_table_of_patients_are_the_patients(tmp_path):
    for ids in (PATIENTS, [str(n) for n in NUMBERS]):
        (tmp_path / "f.csv").write_text(table("patient,glucose,body_mass_index", ids, FRACTIONS, WHOLE))
        features = read_view(tmp_path / "f.csv", ReadOptions(), LogOptions(), None)
        assert (set(features.ids.texts()), features.used) == (set(ids), ["glucose", "body_mass_index"])


def test_no_reader_builds_a_template_from_a_users_text():
    """A template is sent whole, so it is a literal, and all that varies is a field."""
    root, built = Path(treevote.__file__).parent, []
    paths = [*root.glob("files/[cilrt]*/*.py"), *root.glob("windows/*.py"), *root.glob("views/*.py")]
    paths += [root / "ensemble/labels.py", *Path(sources.__file__).parent.glob("*.py")]
    for path in paths:
        for call in (
            node for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.Call) and node.args
        ):
            name = getattr(call.func, "id", getattr(call.func, "attr", ""))
            is_template = name in ("InputError", "NoTimeError", "Message", "error") and "log" not in ast.unparse(
                call.func
            )
            if is_template and any(isinstance(node, ast.JoinedStr) for node in ast.walk(call.args[0])):
                built.append(f"{path.name}:{call.lineno}")
    assert len(paths) > 50
    assert not built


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
        (["people", "log_of_categories"], Period(240_000), ["log_of_categories", "people"]),
    ],
)
async def test_the_coordinator_receives_no_reading(names, period, voters, tmp_path, carried):
    for name in names:
        (tmp_path / f"{name}.csv").write_text(FILES[name])
        os.utime(tmp_path / f"{name}.csv", (0, 0))
    given = {name: FeatureFile(tmp_path / f"{name}.csv") for name in names}
    given["function"] = Function(lambda: float(f"{FRACTIONS[0]} C"))
    given["fractions"] = Function(lambda: list(map(float, FRACTIONS)))
    request = RunRequest(Options(k=2, period=period), Topology(), min_nodes=1)
    async with real_fleet(tmp_path, given) as fleet:
        outcome = load_run(fleet.state, await ask(fleet.state, StartRun(codec.wrap(request)), int))
        await fleet.status()
    assert sorted(node.name for node in outcome.nodes) == voters
    everything = b"".join(carried)
    assert f"{names[0]}.csv".encode() in everything
    assert PLANTED.encode() not in everything
    for value in map(float, FRACTIONS + WHOLE):
        assert struct.pack(">d", value) not in everything
        assert struct.pack("<d", value) not in everything
