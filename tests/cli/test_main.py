import os
import signal
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

CONSENSUS = "--k --method --seed --weights --truth --out --memberships --align-to --report --certify --json --metric"
TREE = "--deliver --topology --layout --radius --links --root"
READING = "--id-column --columns --missing --wide-by-cluster"


def test_the_version_is_the_packages(treevote):
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    ran = treevote("--version")
    assert (ran.status, ran.out) == (0, f"treevote {project['version']}\n")


@pytest.mark.parametrize(
    ("command", "options"),
    [
        ("demo", f"{CONSENSUS} {TREE}"),
        ("combine", f"{CONSENSUS} {READING} --eta --dimensions"),
        ("local", f"{CONSENSUS} {TREE} {READING}"),
        ("simulate", f"{CONSENSUS} {TREE} {READING} --synthetic"),
        ("run", f"{CONSENSUS} {TREE} --state --wait-for --min-nodes --timeout"),
        ("bound", f"{READING} --consensus --metric --weights --json"),
    ],
)
def test_each_command_offers_its_shared_options(treevote, command, options):
    assert set(options.split()) <= set(treevote(command, "--help").out.split())


def test_starting_the_program_loads_no_heavy_library():
    code = "import sys, treevote.cli.app; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "typer" in loaded
    assert not {"pandas", "pyarrow", "scipy", "sklearn", "jinja2", "bs4"} & set(loaded)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("combine", "FILE"),
        ("combine absent.csv", "absent.csv"),
        ("combine a.csv --k many", "--k"),
        ("combine a.csv --k 0", "k must be"),
        ("combine a.csv --method best", "geometric"),
        ("combine a.csv --eta nan", "eta"),
        ("combine a.csv --truth=", "--truth is empty"),
        ("combine a.csv --truth kind", "neither a file nor a column"),
        ("combine a.csv --out - --json", "standard output"),
        ("local a.csv --topology ring", "fanout"),
        ("local a.csv --radius -1", "--radius"),
        ("bound a.csv --consensus absent.csv", "--consensus absent.csv is neither"),
        ("bound a.csv --consensus b.csv --k 2", "--k"),
        ("run --state nowhere", "not a coordinator's state folder"),
        ("run --state nowhere --timeout nan", "--timeout"),
        (f"run --state nowhere --wait-for {10**30}", "--wait-for"),
        ("run --state nowhere --truth absent.csv", "absent.csv"),
        ("runs --state nowhere --prune", "--keep"),
        ("runs --state nowhere --keep 3", "--prune"),
        ("runs 3 --state nowhere --prune --keep 3", "no run to export"),
    ],
)
def test_bad_usage_exits_with_2_and_names_the_cause(treevote, files, arguments, cause):
    ran = treevote(*arguments.split())
    assert (ran.status, ran.out) == (2, "")
    assert cause in ran.err


@pytest.mark.slow
@pytest.mark.skipif(not Path("/dev/full").exists(), reason="there is no /dev/full")
def test_a_full_disk_exits_with_1(start, files, monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    with Path("/dev/full").open("w") as full:
        process = start("combine", *files, "--json", stdout=full)
    assert process.communicate()[1].splitlines()[-1] == "Error: [Errno 28] No space left on device"
    assert process.returncode == 1


@pytest.mark.slow
def test_a_closed_pipe_is_quiet_and_costs_no_file(start, files, tmp_path):
    read_end, write_end = os.pipe()
    os.close(read_end)
    process = start("combine", *files, "--out", "out.csv", stdout=write_end)
    os.close(write_end)
    assert all(line.startswith(("Reading", "Round")) for line in process.communicate()[1].splitlines())
    assert len((tmp_path / "out.csv").read_text().splitlines()) == 121


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_a_local_fleet_without_a_word_or_a_process_left(start, files, tmp_path, number):
    before = set(tmp_path.iterdir())
    process = start("local", *files, "--out", "out.csv")
    assert any(line.startswith("Starting") for line in process.stderr)
    process.send_signal(number)
    # Every node inherits standard error, so it reaches its end only when all of them are gone.
    assert process.communicate(timeout=60) == ("", "")
    assert process.returncode == 128 + number
    assert set(tmp_path.iterdir()) == before
