"""How well a fleet clusters measurements, beside methods that see all of them, and what that costs.

`--data` names a folder with `multiview/*` and `dsads`. Each set has a `truth.csv`, and a file for each view.
"""

import argparse
import time
import tracemalloc
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from sklearn.cluster import KMeans
from sklearn.datasets import make_blobs
from sklearn.metrics import adjusted_rand_score

import treevote
from benchmarks.one_table import separated_blobs
from treevote.coordinator.topology.plan import Topology
from treevote.ensemble.clustering import Array, Clustering, canonical
from treevote.ensemble.distances.truth import score
from treevote.files.cells.options import ReadOptions
from treevote.files.logs.options import LogOptions
from treevote.files.logs.view import read_view
from treevote.files.truth import read_truth
from treevote.jobs.views import NodeSettings, inputs_of
from treevote.numerics.arrays import unit_rows
from treevote.numerics.graph import Graph
from treevote.protocol.job import Options, SnapshotRequest
from treevote.simulation.fleet import run_simulated
from treevote.views import holding_of
from treevote.views.features import Features
from treevote.views.view import View

PARTS = ("accuracy", "peers", "k", "noise", "predict", "bytes", "clear", "scale")

Method = Callable[[Sequence[Array], int, int], Array]


def load(folder: Path) -> tuple[list[Features], Clustering]:
    views = [read_view(path, ReadOptions(), LogOptions(), None) for path in sorted(folder.glob("*.csv.gz"))]
    return views, read_truth(folder / "truth.csv", views[0].ids, len(views[0].values))


def nmi(labels: Array, truth: Clustering) -> float:
    """An object with no cluster counts as in one more cluster."""
    return score(canonical(labels + 1, None), truth).nmi


def _points(values: Array) -> tuple[Array, Array]:
    view, objects = View.of(Features.of_array(values), 0)
    return view.points, objects


def side_by_side(views: Sequence[Array]) -> Array:
    """Every view as a node would reduce it, scaled to equal variance."""
    scaled = [points[np.argsort(objects)] for points, objects in map(_points, views)]
    return np.hstack([each / np.sqrt(each.var(axis=0).sum()) for each in scaled])


def central_spectral(views: Sequence[Array], k: int, seed: int) -> Array:
    """The nodes' own spectral clustering, which does far better on these sets than scikit-learn's."""
    vectors = Graph.of(side_by_side(views), 10).embedding(k, 0.1, np.random.default_rng(seed))
    return KMeans(k, n_init=10, random_state=seed).fit_predict(unit_rows(vectors))


def with_noise(views: Sequence[Array], k: int, seed: int) -> Array:
    noise = np.random.default_rng(seed).standard_normal((len(views[0]), 10))
    return treevote.cluster([*views, noise], k, seed).labels


METHODS: dict[str, dict[str, Method]] = {
    "accuracy": {"auto": lambda views, k, seed: treevote.cluster(views, k, seed).labels},
    "peers": {
        "kmeans nodes": lambda views, k, seed: treevote.cluster(views, k, seed, algorithm="kmeans").labels,
        "central k-means": lambda views, k, seed: KMeans(k, n_init=10, random_state=seed).fit_predict(
            side_by_side(views)
        ),
        "central spectral": central_spectral,
    },
    "k": {"without k": lambda views, k, seed: treevote.cluster(views, None, seed).labels},
    "noise": {"with a noise node": with_noise},
}


def accuracy(data: Path, methods: dict[str, Method], seeds: range) -> None:
    def show(name: str, figures: Array) -> None:
        print(f"| {name} | {' | '.join(f'{mean:.3f} ({spread:.2f})' for mean, spread in figures)} |", flush=True)

    print(f"\n| NMI (its range over seeds) | {' | '.join(methods)} |")
    rows = []
    for folder in [*sorted((data / "multiview").iterdir()), data / "dsads"]:
        views, truth = load(folder)
        values = [view.values for view in views]
        scores = np.array(
            [[nmi(each(values, truth.n_clusters, seed), truth) for seed in seeds] for each in methods.values()]
        )
        rows.append(np.c_[scores.mean(axis=1), np.ptp(scores, axis=1)])
        show(folder.name, rows[-1])
    show("Mean", np.mean(rows, axis=0))


def predict(data: Path, seeds: range) -> None:
    views, truth = load(data / "dsads")
    for seed in seeds:
        learnt, new = np.array_split(np.random.default_rng(seed).permutation(truth.n_objects), 2)
        predicted = treevote.cluster([view.values[learnt] for view in views], truth.n_clusters, seed).predict(
            [view.values[new] for view in views]
        )
        whole = treevote.cluster([view.values for view in views], truth.n_clusters, seed).labels[new]
        known = canonical(truth.labels[new])
        print(
            f"dsads, new half: predict {nmi(predicted, known):.3f} ({np.mean(predicted < 0):.2%} unfamiliar), "
            f"a run on everything {nmi(whole, known):.3f}"
        )


def traffic(data: Path) -> None:
    views, truth = load(data / "dsads")
    options = Options(k=truth.n_clusters)
    held = inputs_of({str(place): view for place, view in enumerate(views)}, NodeSettings(), options)
    outcome = run_simulated(held.holdings, options, Topology(kind="star"))
    assert outcome.traffic is not None
    for link in outcome.traffic.links[1:]:
        up, down = (
            {phase: 8 * size / truth.n_objects for phase, size in each.items()}
            for each in (link.up_bytes, link.down_bytes)
        )
        phases = ", ".join(f"{phase} {bits:.1f}" for phase, bits in up.items() if bits > 0.1)
        print(f"dsads, a leaf: sends {sum(up.values()):.1f} bits per object ({phases}), gets {sum(down.values()):.1f}")


def crossed_traits(random: np.random.Generator) -> tuple[list[Array], Array]:
    """Three views that each show one yes-or-no trait, and each object's combination of the three."""
    truth = np.arange(400) % 8
    return [random.standard_normal((400, 2)) + np.outer(truth >> bit & 1, [12, 0]) for bit in range(3)], truth


def dominant(random: np.random.Generator) -> tuple[list[Array], Array]:
    """Three views of five blobs, of which one holds 80% of the objects."""
    views, truths = zip(*(separated_blobs(random, np.array([480, 30, 30, 30, 30]), 3) for _ in range(3)), strict=True)
    return list(views), truths[0]


def clear_cases(n_draws: int) -> None:
    for draw in (crossed_traits, dominant):
        n_exact = 0
        for seed in range(n_draws):
            views, truth = draw(np.random.default_rng(1_000 + seed))
            n_exact += adjusted_rand_score(truth, treevote.cluster(views, truth.max() + 1, seed).labels) == 1
        print(f"{draw.__name__}: exact on {n_exact} of {n_draws} draws")


def scale(sizes: Sequence[int]) -> None:
    def seconds(work: Callable[..., object], *arguments: object) -> float:
        started = time.process_time()
        work(*arguments)
        return time.process_time() - started

    for spread in (1, 6):
        values = make_blobs(sizes[0], 20, centers=10, cluster_std=spread, random_state=0)[0]
        took = {
            algorithm: min(
                seconds(holding_of, Features.of_array(values), algorithm, 10, SnapshotRequest()) for _ in range(2)
            )
            for algorithm in ("auto", "kmeans")
        }
        print(
            f"One node, {sizes[0]:,} by 20, spread {spread}: auto {took['auto']:.2f} s, kmeans {took['kmeans']:.2f} s"
        )
    for size in sizes:
        values = make_blobs(size, 60, centers=10, cluster_std=6, random_state=0)[0]
        tracemalloc.start()
        whole_s = seconds(treevote.cluster, np.hsplit(values, 3), 10)
        print(f"Three views of {size:,} by 20: {whole_s:.1f} s, {tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB more")
        tracemalloc.stop()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"Some of {', '.join(PARTS)}. By default, all.")
    parser.add_argument("--data", type=Path, help="Without it, only `clear` and `scale` are run.")
    parser.add_argument("--quick", action="store_true", help="One seed in place of five, and fewer rows.")
    arguments = parser.parse_args()
    parts, data = arguments.parts or (PARTS if arguments.data else ["clear", "scale"]), arguments.data
    if not set(parts) <= set(PARTS if data else ["clear", "scale"]):
        parser.error(f"the parts are {', '.join(PARTS)}, and all but clear and scale need --data")
    seeds = range(1 if arguments.quick else 5)
    if methods := {name: method for part in parts for name, method in METHODS.get(part, {}).items()}:
        accuracy(data, methods, seeds)
    if "predict" in parts:
        predict(data, seeds)
    if "bytes" in parts:
        traffic(data)
    if "clear" in parts:
        clear_cases(2 if arguments.quick else 20)
    if "scale" in parts:
        scale([20_000, 60_000] if arguments.quick else [100_000, 300_000, 1_000_000])


if __name__ == "__main__":
    main()
