import os
import sys

from treevote.runtime.host import child_environment


def test_a_child_has_its_parents_modules_and_one_blas_thread(monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "8")
    found = child_environment()
    assert (found["PYTHONPATH"].split(os.pathsep), found["OPENBLAS_NUM_THREADS"]) == (sys.path, "1")
