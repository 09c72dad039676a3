"""What the deployment files and the fleet's manual say about options, against the commands themselves."""

import re
from pathlib import Path

import pytest
from typer.main import get_command

from treevote.cli.app import app

ROOT = Path(__file__).parents[2]


def options_of(daemon):
    return [option for option in get_command(app).commands[daemon].params if option.name != "help"]


@pytest.mark.parametrize("daemon", ["coordinator", "node"])
def test_the_manual_has_a_row_for_every_option_of_a_daemon_that_is_not_about_reading_files(daemon):
    manual = "".join(page.read_text() for page in ROOT.glob("docs/*.md"))
    rows = re.findall(r"^\| (`--.*?) \| (both|coordinator|node) \|", manual, re.M)
    documented = {name for names, whose in rows if whose in ("both", daemon) for name in re.findall(r"--[\w-]+", names)}
    assert documented >= {option.opts[0] for option in options_of(daemon) if option.rich_help_panel is None}
    assert documented <= {option.opts[0] for option in options_of(daemon)}


def test_every_variable_that_is_set_or_documented_is_one_that_a_daemon_reads():
    files = [*ROOT.glob("docs/*.md"), *ROOT.glob("deploy/**/*")]
    texts = [path.read_text() for path in files if path.is_file() and path.suffix != ".pyc"]
    used = {name for text in texts for name in re.findall(r"\bTREEVOTE_(?!TEST_)([A-Z_]+)", text)}
    assert "TOKEN_COPY" in used
    assert used - {option.name.upper() for option in options_of("coordinator") + options_of("node")} == {"JOIN"}
