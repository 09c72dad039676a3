"""The command that clusters measurements in one process."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from treevote.cli.commands.combine import run_by_round
from treevote.cli.input_files import InputFiles, ShareMeans
from treevote.cli.options import ConsensusFlags, Examples, OutputFlags, panel, prepare
from treevote.cli.reading_flags import ReadingFlags
from treevote.cli.view_flags import ViewFlags, WindowFlags
from treevote.errors import InputError

if TYPE_CHECKING:
    from treevote.protocol.job import Period

_windows = panel("Windows of time")


def cluster(
    files: Annotated[
        list[Path], typer.Argument(metavar="FILE", help="Tables of measurements, with a row per object, or logs.")
    ],
    consensus: ConsensusFlags,
    output: OutputFlags,
    view: ViewFlags,
    windows: WindowFlags,
    reading: ReadingFlags,
    share_means: ShareMeans = False,
    examples: Examples = None,
    learn_until: Annotated[
        str | None,
        _windows("TIME", "Learn on the windows before this, and label the later ones as a live fleet would."),
    ] = None,
) -> None:
    """Cluster measurements, in one process. Each file is one view of the objects.

    The result is that of a fleet with a node for each file. It tells how stable each cluster is, what sets it apart,
    and whether gaps part the clusters at all.

    Example: treevote cluster room/*.csv --window 5min --k 4 --report states.html
    """
    import msgspec

    from treevote.cli.display.terminal import progress
    from treevote.cli.present import present
    from treevote.jobs.replay import replay
    from treevote.report.replay import Replay

    given = InputFiles(files, reading, view, windows, share_means, output.truth, examples)
    options = given.with_period(prepare(consensus, output, files=given.paths, has_names=examples is not None))
    whole_period = options.period
    if learn_until is not None:
        options = msgspec.structs.replace(options, period=_learning_period(whole_period, learn_until, view.timezone))
    replayed = None
    with progress() as tell:
        sources = given.sources(tell, reads_again=learn_until is not None)
        loaded, options = given.load(True, options, tell, sources)
        outcome, models = run_by_round(loaded, options, tell)
        if whole_period and learn_until is not None:
            replayed = Replay(*replay(outcome, models, sources, whole_period.until_ms))
    about = {
        "views": [
            {"name": name, "ids": each.id_name, "features": each.used} | ({"kinds": each.kinds} if each.kinds else {})
            for name, each in loaded.views.items()
        ],
        "structure": outcome.structure,
        "stability": outcome.stability(),
    }
    present(outcome, output, loaded, given=given, replay=replayed, more_json=about)


def _learning_period(period: "Period | None", learn_until: str, timezone: str | None) -> "Period":
    import msgspec

    from treevote.files.logs.options import moment_ms_of

    if period is None:
        raise InputError("--learn-until chooses among windows of time. Add --window, such as --window 5min.")
    until_ms = moment_ms_of(learn_until, "--learn-until", timezone)
    if (period.since_ms is not None and until_ms <= period.since_ms) or until_ms >= (period.until_ms or until_ms + 1):
        raise InputError("--learn-until must lie between --since and --until.")
    return msgspec.structs.replace(period, until_ms=until_ms)
