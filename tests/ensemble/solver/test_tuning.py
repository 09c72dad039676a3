import re
from pathlib import Path

from treevote.ensemble.solver import tuning


def test_every_threshold_names_a_test_that_exists():
    thresholds = Path(tuning.__file__).read_text().split("# Limits on work")[0]
    tests = "".join(path.read_text() for path in Path(__file__).parents[2].rglob("test_*.py"))
    for name, note in re.findall(r"^([A-Z_]+) = (.*)", thresholds, re.MULTILINE):
        assert f"def {note.partition('# ')[2]}(" in tests, name
