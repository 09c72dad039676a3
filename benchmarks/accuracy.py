"""How often `vote` is wrong: on the benchmark ensemble beside the peers, on hard cases, and on real data."""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits
from sklearn.preprocessing import StandardScaler

import treevote
from benchmarks import cases
from benchmarks.cases import Case, scored
from benchmarks.peers import PEERS
from treevote.ensemble.clustering import Array
from treevote.ensemble.matching import best_matching, cross_count

PARTS = ("noise", "hard", "k", "real")
SENSORS = ("torso", "left_arm", "right_arm", "left_leg", "right_leg")
HARD: dict[str, Case] = {
    "30% labelled": cases.thinly_labelled,
    "12 coarse nodes": cases.coarse,
    **{f"50 nodes label 10% of 500 objects, e = {noise}": cases.sparse_votes(noise) for noise in (0, 0.15)},
    **{f"20 stretches of sorted objects, e = {noise}": cases.sorted_stretches(noise) for noise in (0, 0.05)},
    "5 good nodes and 50 random ones": cases.outnumbered(50, 8),
}
BESIDE_MAJORITY: dict[str, Case] = {
    **{f"{m} nodes, e = 0.25": cases.plain(0.25, m) for m in (2, 3, 5)},
    **{f"{m} nodes, e = 0.25, no merges": cases.plain(0.25, m, n_merges=0) for m in (2, 3, 5)},
    **{f"{k} clusters, 100,000 objects, 10 nodes": cases.plain(0.25, 10, k, 100_000, k // 10) for k in (50, 200, 500)},
    "Zipf sizes, 100 clusters, 7 nodes": cases.zipf(100, 7),
    "clusters of 1 to 10 objects, 7 nodes": cases.tiny_clusters,
    "100 stretches of 5%, e = 0.1": cases.stretches(0.05, 0.1),
    "100 stretches of 10%, e = 0.25": cases.stretches(0.1, 0.25),
    "100 stretches of 3%, e = 0.1": cases.stretches(0.03, 0.1),
    "three near-copies of a bad node among ten": cases.near_copies,
}


def runs(case: Case, seeds: range, give_k: bool = True) -> Iterator[tuple[Array, Array, treevote.Consensus]]:
    for seed in seeds:
        labels, truth = case(np.random.default_rng(seed))
        yield labels, truth, treevote.combine(labels, int(truth.max()) + 1 if give_k else None)


def percent(errors: list[float]) -> str:
    return f"{np.mean(errors):.2%} (worst {max(errors):.2%})"


def against_noise(seeds: range, n_peer_seeds: int) -> None:
    print("\nError on the benchmark ensemble, 22,632 objects and 100 nodes")
    for noise in (0.25, 0.5, 0.6, 0.7):
        errors: dict[str, list[float]] = {}
        for run, (labels, truth, result) in enumerate(runs(cases.plain(noise), seeds)):
            found = {"vote": result, "geometric": treevote.combine(labels, 10, "geometric")}
            peers = {name: peer(labels, 10) for name, peer in PEERS.items() if run < n_peer_seeds}
            for name, each in (found | peers).items():
                if each is not None:
                    errors.setdefault(name, []).append(scored(each.labels, truth).error)
        print(f"  e = {noise}: " + ", ".join(f"{name} {np.mean(each):.2%}" for name, each in errors.items()))


def hard_cases(seeds: range) -> None:
    print("\nHard cases")
    for noise in (0.25, 0.5):
        found = []
        for _, truth, result in runs(cases.rare(noise), seeds):
            members = result.labels == np.bincount(result.labels[truth == 9]).argmax()
            found.append((np.mean(truth[members] == 9), np.mean(members[truth == 9])))
        print(
            "  a cluster of 0.2%, e = {}: lowest precision {:.2f}, recall {:.2f}".format(noise, *np.min(found, axis=0))
        )
    results = [(scored(each.labels, truth).error, each.odd) for _, truth, each in runs(cases.with_junk, seeds)]
    named = sum(odd == list(range(40)) for _, odd in results)
    print(f"  40 junk nodes: {percent([error for error, _ in results])}; just those named in {named} of {len(seeds)}")
    for name, case in HARD.items():
        print(f"  {name}: {percent([scored(each.labels, truth).error for _, truth, each in runs(case, seeds)])}")
    print("\nBeside matching and majority that starts from the truth")
    for name, case in BESIDE_MAJORITY.items():
        ours, plain = [], []
        for labels, truth, result in runs(case, seeds):
            ours.append(scored(result.labels, truth).error)
            plain.append(scored(cases.match_and_majority(labels, truth), truth).error)
        print(f"  {name}: vote {percent(ours)}, majority {percent(plain)}", flush=True)


def choosing_k(seeds: range) -> None:
    print("\nThe k chosen")
    for noise in (0.1, 0.25, 0.5):
        print(
            f"  10 clusters, nodes have 9, e = {noise}:",
            *(each.k for *_, each in runs(cases.none_small(noise), seeds, False)),
        )
    for k in (3, 5, 10, 20):
        print(
            f"  12 k-means nodes on the digits, k = {k}:", *(treevote.combine(digit_views(k, seed)).k for seed in seeds)
        )


def k_means(features: Array, k: int, seed: int) -> Array:
    return KMeans(k, n_init=3, random_state=seed).fit_predict(StandardScaler().fit_transform(features))


def digit_views(k: int, seed: int) -> Array:
    pixels, random = load_digits().data, np.random.default_rng(seed)
    return np.stack([k_means(pixels[:, random.choice(64, 20, replace=False)], k, seed) for _ in range(12)])


def real_sets(data: Path | None, seeds: range) -> None:
    print("\nReal data: NMI, the best single node's, and the accuracy of the more and the less confident half")
    report_real("digits, 12 views of 20 pixels", [digit_views(10, seed) for seed in seeds], load_digits().target)
    if data is None:
        print("  The other sets need --data.")
        return
    views = [pd.read_csv(data / "dsads" / f"{name}.csv.gz", index_col="id") for name in SENSORS]
    truth = pd.read_csv(data / "dsads" / "truth.csv", index_col="id")["class"].loc[views[0].index]
    report_real("dsads", [np.stack([k_means(view, 19, seed) for view in views]) for seed in seeds], truth)
    means, unaided = [], []
    for path in sorted((data / "lwea_pools").glob("*.csv.gz")):
        pool, random = pd.read_csv(path), np.random.default_rng(seeds[0])
        truth, labels = pool.pop("class"), pool.to_numpy().T
        draws = [random.choice(labels, 10, replace=False) for _ in range(20)]
        means.append(report_real(path.name, draws, truth))
        unaided += [scored(treevote.combine(each).labels, pd.factorize(truth)[0]).nmi for each in draws]
    published = pd.read_csv(data / "lwea_pools" / "published_scores.csv", dtype={"k": str}).query("k == 'true'")
    print(f"  mean of the {len(means)} pools: {np.mean(means):.3f}; published for LWEA: {published['LWEA'].mean():.3f}")
    print(f"  the same without k: {np.mean(unaided):.3f}")


def report_real(name: str, ensembles: list[Array], classes: Array) -> float:
    truth = pd.factorize(classes)[0]
    k, rows = int(truth.max()) + 1, []
    for labels in ensembles:
        result = treevote.combine(labels, k)
        is_right = best_matching(cross_count(result.labels + 1, k, truth + 1, k))[1][result.labels] == truth
        order = np.random.default_rng(0).permutation(len(truth))
        less, more = np.array_split(is_right[order[np.argsort(result.confidence[order], kind="stable")]], 2)
        best = max(scored(each, truth).nmi for each in labels)
        rows.append((scored(result.labels, truth).nmi, best, more.mean(), less.mean()))
    means = np.mean(rows, axis=0)
    print("  {}: {:.3f}, best node {:.3f}, confident half {:.0%}, the rest {:.0%}".format(name, *means), flush=True)
    return means[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="the folder that holds dsads and lwea_pools")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=2_000)
    parser.add_argument("--peer-seeds", type=int, default=10, help="how many of the seeds the peers run on")
    parser.add_argument("--only", choices=PARTS, nargs="+", default=PARTS)
    args = parser.parse_args()
    seeds = range(args.first_seed, args.first_seed + args.seeds)
    if "noise" in args.only:
        against_noise(seeds, args.peer_seeds)
    if "hard" in args.only:
        hard_cases(seeds)
    if "k" in args.only:
        choosing_k(seeds)
    if "real" in args.only:
        real_sets(args.data, seeds)


if __name__ == "__main__":
    main()
