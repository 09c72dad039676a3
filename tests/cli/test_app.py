import subprocess
import sys

import pytest

from treevote import choices
from treevote.ensemble.distances.metrics import METRICS
from treevote.protocol.methods import METHODS
from treevote.simulation.radio import RADIOS


@pytest.mark.parametrize("arguments", ["--help", "--version", "health --state nowhere", "node --help"])
def test_light_commands_load_no_numpy_and_no_zeromq(arguments, tmp_path):
    command = [sys.executable, "-X", "importtime", "-m", "treevote", *arguments.split()]
    lines = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stderr.splitlines()
    loaded = {line.rpartition("|")[2].strip() for line in lines}
    assert "treevote.cli.app" in loaded
    assert not {"numpy", "zmq", "sqlite3"} & loaded


def test_the_names_that_options_offer_are_those_that_exist():
    assert list(map(tuple, [METHODS, METRICS, RADIOS])) == [
        choices.METHOD_NAMES,
        choices.METRIC_NAMES,
        choices.RADIO_NAMES,
    ]


@pytest.mark.parametrize("command", [[], ["cluster"], ["node"]])
def test_no_flag_is_shown_as_taking_a_value(command, treevote):
    assert "<bool>" not in treevote(*command, "--help").out
