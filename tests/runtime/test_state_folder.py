import subprocess
import sys

from treevote.runtime.state_folder import beat, claim, health_problem

DAEMON = """
import pathlib, sys
from treevote.runtime.state_folder import beat, claim
with claim(folder := pathlib.Path(sys.argv[1])):
    beat(folder)
    print(flush=True)
    sys.stdin.read()
"""


def test_a_killed_daemon_is_unhealthy_at_once(tmp_path):
    command = [sys.executable, "-c", DAEMON, tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as daemon:
        daemon.stdout.readline()
        assert health_problem(tmp_path) is None
        daemon.kill()
    assert "No daemon" in health_problem(tmp_path)


def test_a_daemon_that_is_alive_says_why_it_is_not_healthy(tmp_path):
    with claim(tmp_path):
        assert "is not serving" in health_problem(tmp_path)
        beat(tmp_path)
        beat(tmp_path, can_store=False)
        assert "disk full" in health_problem(tmp_path)
        beat(tmp_path)
        assert health_problem(tmp_path) is None
