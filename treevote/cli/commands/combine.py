"""The command that finds a consensus of label files in one process."""

import itertools
from typing import TYPE_CHECKING

from treevote.cli.options import ConsensusFlags, Files, OutputFlags, prepare
from treevote.cli.reading_flags import ReadingFlags

if TYPE_CHECKING:
    from treevote.progress import Tell
    from treevote.protocol.inputs import Inputs
    from treevote.protocol.job import Options
    from treevote.protocol.outcome import Outcome
    from treevote.views.model import Model


def combine(files: Files, consensus: ConsensusFlags, output: OutputFlags, reading: ReadingFlags) -> None:
    """Find the consensus of clusterings in files, in one process.

    Example: treevote combine runs/*.csv --out consensus.csv --report run.html
    """
    from treevote.cli.display.terminal import progress
    from treevote.cli.present import present, read_files

    options = prepare(consensus, output, files=files)
    with progress() as tell:
        loaded = read_files(files, reading.build(output.truth), options, tell)
        outcome, _ = run_by_round(loaded, options, tell)
    present(outcome, output, loaded)


def run_by_round(inputs: "Inputs", options: "Options", tell: "Tell") -> tuple["Outcome", dict[str, "Model"]]:
    from treevote.progress import RoundBegan

    rounds = itertools.count(1)
    return inputs.run(options, lambda phase: tell(RoundBegan(next(rounds), phase)))
