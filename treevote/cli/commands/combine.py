"""The command that finds a consensus of label files in one process."""

import itertools
from typing import TYPE_CHECKING

from treevote.cli.options import ConsensusFlags, Files, OutputFlags, prepare
from treevote.cli.reading_flags import ReadingFlags

if TYPE_CHECKING:
    from treevote.ensemble.holdings import Ensemble
    from treevote.progress import Tell
    from treevote.protocol.job import Options
    from treevote.protocol.outcome import Outcome


def combine(files: Files, consensus: ConsensusFlags, output: OutputFlags, reading: ReadingFlags) -> None:
    """Find the consensus of clusterings in files, in one process.

    Example: treevote combine runs/*.csv --out consensus.csv --report run.html
    """
    from treevote.cli.display.terminal import progress
    from treevote.cli.present import present, read_files

    options = prepare(consensus, output, files=files)
    with progress() as tell:
        loaded = read_files(files, reading.build(output.truth), options, tell)
        outcome = run_by_round(loaded.ensemble, options, tell)
    present(outcome, output, loaded)


def run_by_round(ensemble: "Ensemble", options: "Options", tell: "Tell") -> "Outcome":
    from treevote.progress import RoundBegan
    from treevote.protocol.run import run_ensemble

    rounds = itertools.count(1)
    return run_ensemble(ensemble, options, lambda phase: tell(RoundBegan(next(rounds), phase)))
