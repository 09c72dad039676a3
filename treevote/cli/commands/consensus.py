"""The commands that run a fleet of real processes on this machine."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

from treevote.cli.input_files import InputFiles, IsFeatures, ShareMeans
from treevote.cli.options import ConsensusFlags, Examples, Files, OutputFlags, TreeFlags, panel, prepare
from treevote.cli.reading_flags import ReadingFlags
from treevote.cli.view_flags import ViewFlags, WindowFlags
from treevote.errors import InputError

_live = panel("Live")


def demo(
    consensus: ConsensusFlags,
    output: OutputFlags,
    tree: TreeFlags,
    live: Annotated[
        bool, _live(None, "Label made-up growing logs, and serve the page until Ctrl-C.", "--live")
    ] = False,
    http: Annotated[str | None, _live("[HOST:]PORT", "Where to serve it. By default, a free port on loopback.")] = None,
) -> None:
    """See it work: 12 node processes agree on handwritten digits.

    Each node sees 14 random pixels of scikit-learn's digits and clusters them alone. Only labels and their sums
    cross the links. Unless --k says otherwise, there are 10 clusters.
    """
    if live:
        if (consensus, output, tree) != (ConsensusFlags(), OutputFlags(), TreeFlags()):
            raise InputError("demo --live takes no option but --http. Start other runs on its page.")
        from treevote.local.live_demo import run_live_demo

        run_live_demo(http or "0", partial(print, flush=True))
        return
    if http is not None:
        raise InputError("--http says where demo --live serves its page. Add --live.")

    from treevote.cli.display.terminal import progress
    from treevote.cli.present import present
    from treevote.files.truth import read_truth
    from treevote.local.demo import N_DIGITS, Digits
    from treevote.local.fleet import run_local
    from treevote.protocol.run import check_options

    options = prepare(replace(consensus, k=N_DIGITS if consensus.k is None else consensus.k), output, tree)
    topology = tree.build()
    with progress() as tell, TemporaryDirectory(prefix="treevote-demo-") as folder:
        tell("Loading the digits")
        digits = Digits(options.seed, Path(folder))
        check_options(options, digits.sources)
        truth = None if output.truth is None else read_truth(output.truth, None, digits.truth.n_objects)
        outcome = run_local(digits.sources, options, topology, tell)
        loaded = digits.as_clustered([node.name for node in outcome.nodes])
    present(outcome, output, replace(loaded, truth=truth or loaded.truth), topology)


def local(
    files: Files,
    consensus: ConsensusFlags,
    output: OutputFlags,
    tree: TreeFlags,
    view: ViewFlags,
    windows: WindowFlags,
    reading: ReadingFlags,
    features: IsFeatures = False,
    share_means: ShareMeans = False,
    examples: Examples = None,
) -> None:
    """Combine files with a real node process for each clustering, or with --features for each file.

    The nodes talk over encrypted links on this machine's loopback, and every byte is counted.
    """
    from treevote.cli.display.terminal import progress
    from treevote.cli.present import present
    from treevote.local.fleet import run_local
    from treevote.node.sources.source import Fixed

    given = InputFiles(files, reading, view, windows, share_means, output.truth, examples)
    options = given.with_period(prepare(consensus, output, tree, given.paths, has_names=examples is not None))
    topology = tree.build()
    with progress() as tell:
        loaded, options = given.load(features, options, tell)
        sources = {name: Fixed(holding) for name, holding in loaded.holdings.items()}
        outcome = loaded.noted_in(run_local(sources, options, topology, tell))
    present(outcome, output, loaded, topology, given=given)
