"""Many seeded trials by one command, `python -m treevote.simulation.stress`, or one again with its log."""

import asyncio
import logging
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Annotated

import typer

from treevote.simulation.live_trial import LiveTrial
from treevote.simulation.trial import Trial

_BROKEN = "BROKE A PROMISE"


def stress(
    seeds: Annotated[int, typer.Option(min=1, help="How many seeds to try.")] = 5_000,
    first: Annotated[int, typer.Option(min=0, help="The first seed.")] = 0,
    replay: Annotated[int | None, typer.Option(min=0, help="Run this seed alone, and show its log.")] = None,
    processes: Annotated[int | None, typer.Option(min=1, help="By default, one for each core.")] = None,
    live: Annotated[bool, typer.Option("--live", help="Try live labelling, and not single runs.")] = False,
) -> None:
    """Put the real daemons through seeded delay, loss, duplication, reordering, partitions and crashes.

    With --live, also through learning again, pruning, rotation, holes, wrong dates and clocks, and full disks.
    """
    kind = LiveTrial if live else Trial
    if replay is not None:
        handler = logging.StreamHandler(sys.stdout)
        handler.addFilter(_stamp)
        logging.basicConfig(level=logging.INFO, format="%(virtual_s)9.3f  %(message)s", handlers=[handler])
        trial = kind.draw(replay)
        print(trial)
        print(f"The run {trial.run()}.")
        return
    endings = Counter[str]()
    with ProcessPoolExecutor(processes) as pool:
        for seed, (ending, why) in enumerate(
            pool.map(partial(_try, kind), range(first, first + seeds), chunksize=10), first
        ):
            endings[ending] += 1
            if why:
                print(f"Seed {seed}: {why}. See it again with --replay {seed}", flush=True)
            if endings.total() % 250 == 0:
                print(f"{endings.total():,} of {seeds:,} seeds", file=sys.stderr)
    for ending, count in endings.most_common():
        print(f"{count:6,} {ending}")
    raise typer.Exit(1 if endings[_BROKEN] else 0)


def _try(kind: type[Trial | LiveTrial], seed: int) -> tuple[str, str]:
    try:
        return kind.draw(seed).run(), ""
    except Exception as error:
        return _BROKEN, f"{type(error).__name__}: {error}"


def _stamp(record: logging.LogRecord) -> bool:
    record.virtual_s = asyncio.get_running_loop().time()
    return True


if __name__ == "__main__":
    typer.run(stress)
