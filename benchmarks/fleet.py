"""What a fleet of real daemons costs: a run beside `treevote.combine`, memory, a long soak, idling and a mass death.

uv run python -m benchmarks.fleet

It needs Linux, and 10 GB of memory for the part `size`.
"""

import argparse
import statistics
import sys
import time
from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

import numpy as np

import treevote
from benchmarks.daemons import fleet_of
from treevote.ensemble.holdings import Ensemble
from treevote.progress import RoundBegan, RunEvent
from treevote.protocol.job import Options
from treevote.protocol.outcome import Outcome
from treevote.simulation.synthetic import benchmark_ensemble

K, NOISE = 10, 0.25
N_OBJECTS, MANY_OBJECTS = 22_632, 238_713
OPTIONS = Options(k=K)
REPEATS = 9
WARM_RUNS, SOAK_RUNS = 50, 500
IDLE_S = 60


class Figure(NamedTuple):
    what: str
    value: float
    unit: str = ""
    at_most: float | None = None


def size() -> Iterator[Figure]:
    ensemble = _ensemble(N_OBJECTS, 100)
    labels = np.array([each.labels for each in ensemble.clusterings])
    with fleet_of(ensemble) as fleet:
        _check(fleet.run(OPTIONS), ensemble)
        pairs = [
            (_time(lambda: fleet.run(OPTIONS)), _time(lambda: treevote.combine(labels, K))) for _ in range(REPEATS)
        ]
        run_s, combine_s = map(statistics.median, zip(*pairs, strict=True))
        yield Figure(f"A run on 100 daemons, {N_OBJECTS:,} objects, from request to stored result", run_s, " s")
        yield Figure("`treevote.combine` on the same labels", combine_s, " s")
        yield Figure("The run, in calls of `treevote.combine`", run_s / combine_s, at_most=8)

        fleet.hold(ensemble := _ensemble(MANY_OBJECTS, 100))
        _check(fleet.run(OPTIONS), ensemble)
        peaks_mb = [node.memory_mb("VmHWM") for node in fleet.nodes.values()]
        yield Figure(f"Peak memory of the median node, {MANY_OBJECTS:,} objects", statistics.median(peaks_mb), " MB")
        yield Figure("Peak memory of the largest node", max(peaks_mb), " MB", 150)
        yield Figure("Peak memory of the coordinator", fleet.coordinator.memory_mb("VmHWM"), " MB")


def soak() -> Iterator[Figure]:
    with fleet_of(ensemble := _ensemble(N_OBJECTS, 12)) as fleet:
        daemons = [fleet.coordinator, *fleet.nodes.values()]

        def use_after(seeds: range) -> np.ndarray:
            for seed in seeds:
                outcome = fleet.run(Options(k=K, seed=seed, deliver=seed % 10 == 0))
            _check(outcome, ensemble)
            time.sleep(1)  # for the last operator's connection to close
            return np.array([(daemon.memory_mb(), daemon.n_files()) for daemon in daemons])

        warm = use_after(range(WARM_RUNS))
        growth_mb, growth_files = (use_after(range(WARM_RUNS, WARM_RUNS + SOAK_RUNS)) - warm).T
        yield Figure(f"Memory of the coordinator of 12 nodes after {WARM_RUNS} runs", warm[0, 0], " MB")
        yield Figure(f"Its growth over {SOAK_RUNS} more runs", growth_mb[0], " MB", 10)
        yield Figure(f"Memory of the largest node after {WARM_RUNS} runs", warm[1:, 0].max(), " MB")
        yield Figure(f"The most that a node grew over {SOAK_RUNS} more runs", growth_mb[1:].max(), " MB", 5)
        yield Figure("The most open files that a daemon gained", growth_files.max(), at_most=0)

        before = np.array([daemon.processor_s() for daemon in daemons])
        time.sleep(IDLE_S)
        percents = 100 * ([daemon.processor_s() for daemon in daemons] - before) / IDLE_S
        yield Figure("The busiest idle node's share of a core", percents[1:].max(), "%", 1)
        yield Figure("The idle coordinator's share of a core", percents[0], "%")


def deaths() -> Iterator[Figure]:
    with fleet_of(ensemble := _ensemble(N_OBJECTS, 30)) as fleet:
        victims = ensemble.names[::3]  # the top node, relays and leaves

        def kill_in_the_survey(news: RunEvent) -> None:
            if isinstance(news, RoundBegan) and news.phase == "survey":
                for name in victims:
                    fleet.nodes[name].process.kill()

        outcome = fleet.run(OPTIONS, kill_in_the_survey)
        _check(outcome, ensemble, victims)
        yield Figure("The first run of 30 nodes, in which 10 are killed", outcome.seconds, " s", 30)


PARTS = {part.__name__: part for part in (size, soak, deaths)}


def _ensemble(n_objects: int, n_nodes: int) -> Ensemble:
    return benchmark_ensemble(n_objects, n_nodes, K, NOISE, 0)[0]


def _time(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def _check(outcome: Outcome, ensemble: Ensemble, left_out: Collection[str] = ()) -> None:
    if sorted(each.name for each in outcome.excluded) != sorted(left_out):
        sys.exit(f"The run left out {outcome.excluded}.")
    rest = [
        each.labels for name, each in zip(ensemble.names, ensemble.clusterings, strict=True) if name not in left_out
    ]
    if not np.array_equal(outcome.labels, treevote.combine(rest, K, seed=outcome.options.seed).labels):
        sys.exit("The fleet's labels are not those of treevote.combine.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", choices=PARTS, action="append")
    missed = []
    print("| What | Measured | Target |\n|---|---:|---:|")
    for name in parser.parse_args().only or PARTS:
        for what, value, unit, at_most in PARTS[name]():
            print(f"| {what} | {value:.3g}{unit} | {'' if at_most is None else f'≤ {at_most}{unit}'} |", flush=True)
            if at_most is not None and value > at_most:
                missed.append(what)
    if missed:
        sys.exit(f"Over the target: {'; '.join(missed)}.")


if __name__ == "__main__":
    main()
