import numpy as np
from msgspec.structs import replace

from treevote.cli.display.summary import show_summary
from treevote.ensemble.clustering import canonical
from treevote.ensemble.holdings import Ensemble
from treevote.protocol.job import Evidence, Options
from treevote.protocol.outcome import Exclusion
from treevote.protocol.run import run_ensemble
from treevote.report.findings import Findings


def test_hundreds_of_notes_and_exclusions_are_counted_and_not_listed(capsys):
    outcome = run_ensemble(Ensemble(["a"], [canonical(np.array([1, 1, 2]))]), Options())
    excluded = [Exclusion(f"pi-{at}", f"cannot read {at}.csv") for at in range(400)]
    show_summary(Findings(replace(outcome, excluded=excluded, notes=["Mind this."]), remarks=["And that."] * 400), [])
    out = capsys.readouterr().out
    assert len(out.splitlines()) < 40
    for part in ("pi-0: cannot read 0.csv", "395 more clusterings", "391 more notes", "Mind this."):
        assert part in out


def test_names_weights_and_the_whole_range_of_the_evidence_are_shown(capsys):
    labels = canonical(np.array([1, 1, 2]))
    outcome = run_ensemble(Ensemble(["a", "b"], [labels, labels]), Options(weights={"a": 7.5}))
    evidence = [Evidence(k, 0.5) for k in range(2, 91)]
    show_summary(Findings(replace(outcome, names={0: "[red]empty"}, evidence=evidence, other_levels=[33])), [])
    out = " ".join(capsys.readouterr().out.split())
    for part in (
        "0 [red]empty",
        "Weight a 2",
        "7.5 b",
        "at 2: 50.0%",
        "33: 50.0%",
        "90: 50.0%",
        "Also fits 33 clusters",
    ):
        assert part in out
