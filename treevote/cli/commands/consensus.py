"""The commands that find a consensus on this machine."""

import itertools
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from treevote.cli.display.terminal import progress
from treevote.cli.options import ConsensusFlags, Files, OutputFlags, ReadingFlags, TreeFlags, prepare
from treevote.cli.present import load, present
from treevote.coordinator.runs.deadline import Tell
from treevote.ensemble.holdings import Ensemble
from treevote.files.inputs.ensemble import read_labels_for
from treevote.local.demo import N_DIGITS, Digits
from treevote.local.fleet import run_local
from treevote.node.sources.source import Fixed
from treevote.protocol.job import Options
from treevote.protocol.outcome import Outcome
from treevote.protocol.run import check_options, run_ensemble


def demo(consensus: ConsensusFlags, output: OutputFlags, tree: TreeFlags) -> None:
    """See it work: 12 node processes agree on handwritten digits.

    Each node sees 20 random pixels of scikit-learn's digits and clusters them alone. Only labels and their sums
    cross the links. Unless --k says otherwise, there are 10 clusters.
    """
    options = prepare(replace(consensus, k=N_DIGITS if consensus.k is None else consensus.k), output, tree)
    topology = tree.build()
    with progress() as tell, TemporaryDirectory(prefix="treevote-demo-") as folder:
        tell("Loading the digits")
        digits = Digits(options.seed, Path(folder))
        check_options(options, digits.sources)
        truth = None if output.truth is None else read_labels_for(output.truth, None, digits.truth.n_objects)
        outcome = run_local(digits.sources, options, topology, tell)
        loaded = digits.as_clustered([node.name for node in outcome.nodes])
    present(outcome, output, replace(loaded, truth=truth or loaded.truth), topology)


def combine(files: Files, consensus: ConsensusFlags, output: OutputFlags, reading: ReadingFlags) -> None:
    """Find the consensus of clusterings in files, in one process.

    Example: treevote combine runs/*.csv --out consensus.csv --report run.html
    """
    options = prepare(consensus, output, files=files)
    with progress() as tell:
        loaded = load(files, reading, output, options, tell)
        outcome = run_by_round(loaded.ensemble, options, tell)
    present(outcome, output, loaded)


def local(files: Files, consensus: ConsensusFlags, output: OutputFlags, tree: TreeFlags, reading: ReadingFlags) -> None:
    """Combine files with a real node process for each clustering.

    The nodes talk over encrypted links on this machine's loopback, and every byte is counted.
    """
    options = prepare(consensus, output, tree, files)
    topology = tree.build()
    with progress() as tell:
        loaded = load(files, reading, output, options, tell)
        sources = {name: Fixed(holding) for name, holding in loaded.ensemble.holdings().items()}
        outcome = run_local(sources, options, topology, tell)
    present(outcome, output, loaded, topology)


def run_by_round(ensemble: Ensemble, options: Options, tell: Tell) -> Outcome:
    rounds = itertools.count(1)
    return run_ensemble(ensemble, options, lambda phase: tell(f"Round {next(rounds)}: {phase}"))
