"""`vote` beside the better of `median` and `eac`, on seeded ensembles that mix every kind of trouble."""

import argparse
from dataclasses import dataclass

import numpy as np

import treevote
from benchmarks.cases import match_and_majority, scored
from treevote.ensemble.clustering import Array

MARGIN = 0.05
_LEAST_SEEN = 40
_MOST_LABELS = 20_000


@dataclass(frozen=True)
class Draw:
    """`labels` has shape (n_nodes, n_objects), with -1 for missing. Some node labelled every object."""

    labels: Array
    truth: Array
    recipe: str

    def error(self, method: str) -> float:
        """The share of objects misplaced, with the true k given. A refusal misplaces all."""
        try:
            return scored(treevote.combine(self.labels, int(self.truth.max()) + 1, method).labels, self.truth).error
        except treevote.InputError:
            return 1.0


def draw(seed: int) -> Draw:
    random = np.random.default_rng(seed)
    n_nodes, k = n_nodes_of(random), _log_uniform(random, 2, 300)
    n_objects = max(_log_uniform(random, 200, 1_000), 4 * k)
    sizes = random.choice(["even", "unequal", "zipf", "dominant"])
    shares = {
        "even": np.ones(k),
        "unequal": random.dirichlet(np.full(k, 2.0)),
        "zipf": 1 / random.permutation(np.arange(1, k + 1)),
        "dominant": np.r_[2 * k, np.ones(k - 1)],
    }[sizes]
    truth = np.sort(np.r_[np.arange(k), random.choice(k, n_objects - k, p=shares / shares.sum())])

    sight = random.choice(["all", "random", "stretches", "sorted stretches", "regions"])
    share = min(max(random.uniform(3, 12) / n_nodes, max(_LEAST_SEEN, 3 * k) / n_objects), random.uniform(0.5, 1))
    if sight == "all":
        share = 1
    n_nodes = min(n_nodes, int(_MOST_LABELS / (share * n_objects)))
    seen = _who_sees_what(random, sight, truth, n_nodes, share)

    noise = random.choice([0, 0.05, 0.15, 0.3, 0.45]) * (1 - 1 / k)
    merges, splits = random.choice([0, 0, 0.1, 0.2], 2)
    nodes = [_node(random, truth, own, noise * random.uniform(0.5, 1.5), merges, splits) for own in seen]
    n_junk = int(random.choice([0, 0, 0, 0.3, 1.2]) * min(n_nodes, 40))
    n_copies = int(random.choice([0, 0, 0, 0.3]) * min(n_nodes, 20))
    nodes += [nodes[0]] * n_copies
    for own in seen[random.integers(n_nodes, size=n_junk)]:
        nodes.append(np.where(own, random.integers(random.integers(2, k + 3), size=n_objects), -1))

    kept = random.permutation(np.flatnonzero(seen.any(axis=0)))
    recipe = (
        f"{n_nodes} nodes see {share:.0%} ({sight}) of {len(kept)} objects, {k} clusters ({sizes}), noise {noise:.2f}, "
        f"merges {merges}, splits {splits}, {n_junk} junk, {n_copies} copies"
    )
    return Draw(np.stack(nodes)[:, kept], np.unique(truth[kept], return_inverse=True)[1], recipe)


def n_nodes_of(random: np.random.Generator) -> int:
    """The first number of a draw: its nodes, before junk and copies."""
    return _log_uniform(random, 2, 500)


def _log_uniform(random: np.random.Generator, low: int, high: int) -> int:
    return int(np.exp(random.uniform(np.log(low), np.log(high + 1))))


def _who_sees_what(random: np.random.Generator, sight: str, truth: Array, n_nodes: int, share: float) -> Array:
    n_objects = len(truth)
    if sight in ("all", "random"):
        return random.random((n_nodes, n_objects)) < share
    if sight == "regions":
        places = random.random((truth.max() + 1, 2))[truth] + random.normal(0, 0.3, (n_objects, 2))
        distances = np.linalg.norm(places[random.integers(n_objects, size=n_nodes), None] - places, axis=2)
        return distances <= np.quantile(distances, share, axis=1, keepdims=True)
    places = np.arange(n_objects) if sight == "sorted stretches" else random.permutation(n_objects)
    starts = np.linspace(0, (1 - share) * n_objects, n_nodes)[:, None]
    return (starts <= places) & (places < starts + share * n_objects)


def _node(random: np.random.Generator, truth: Array, seen: Array, noise: float, merges: float, splits: float) -> Array:
    """It merges and splits these shares of the clusters that it sees, then moves objects among its own clusters."""
    present, own = np.unique(truth[seen], return_inverse=True)
    n_present = len(present)
    names = np.arange(n_present)
    n_merges = min(random.binomial(n_present, merges / 2), n_present // 2, max(n_present - 2, 0))
    kept, lost = random.choice(n_present, (2, n_merges), replace=False)
    names[lost] = kept
    is_split = random.random(n_present) < splits
    own = np.unique(names[own] + n_present * (is_split[own] & (random.random(len(own)) < 0.5)), return_inverse=True)[1]
    if (n_own := own.max(initial=0) + 1) > 1:
        own = (own + random.integers(1, n_own, len(own)) * (random.random(len(own)) < noise)) % n_own
    labels = np.full(len(truth), -1, np.int16)
    labels[seen] = own
    return labels


def shortfall(each: Draw, screen: bool = False) -> tuple[float, float]:
    """`vote`'s error, and how far behind the better rival it is. Under the margin, the rivals need not run.

    `median` takes seconds. With `screen` it runs only if `vote` is that far behind a majority handed the truth.
    """
    if (error := each.error("vote")) <= MARGIN:
        return error, 0.0
    rival = each.error("eac")
    if not screen or error - scored(match_and_majority(each.labels, each.truth), each.truth).error > MARGIN:
        rival = min(rival, each.error("median"))
    return error, error - rival


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=2_000)
    parser.add_argument("--first-seed", type=int, default=10_000)
    parser.add_argument("--screen", action="store_true", help="run median only where vote may be far behind it")
    args = parser.parse_args()
    n_behind = 0
    for done, seed in enumerate(range(args.first_seed, args.first_seed + args.draws), 1):
        each = draw(seed)
        error, gap = shortfall(each, args.screen)
        if gap > MARGIN:
            n_behind += 1
            print(f"seed {seed}: {error:.1%} wrong, {100 * gap:.1f} points behind. {each.recipe}", flush=True)
        if done % 100 == 0 or done == args.draws:
            print(f"Of {done:,} draws, vote is over 5 points behind in {n_behind}.", flush=True)


if __name__ == "__main__":
    main()
