"""How well states that were learnt on the first days of a log hold on the later ones, beside a Gaussian HMM.

`--data` names a folder with `forward/*` and `tables`. Each log has `nodes/`, a `truth.csv.gz` by time, and a
`task.json` with the window, `k` and the day on which learning ends. The HMM needs `hmmlearn`.
"""

import argparse
import json
import resource
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score

import treevote
from treevote.ensemble.windows import window_ids, window_numbers
from treevote.files.cells.options import ReadOptions
from treevote.files.logs.options import LogOptions, window_ms_of
from treevote.files.logs.view import read_views
from treevote.jobs.labelling import label
from treevote.jobs.views import NodeSettings, inputs_of
from treevote.protocol.handover import default_quorum
from treevote.protocol.job import Numbering, Options, Period
from treevote.views.features import Features
from treevote.views.scaling import Scaler

DAY_MS = 86_400_000


@dataclass(frozen=True)
class Log:
    k: int
    window_ms: int
    learnt: dict[str, Features]
    later: dict[str, Features]
    known: pd.Series  # each learning window's class, by its number
    truth: pd.Series  # each later window's


def load(folder: Path) -> Log:
    task, paths = json.loads((folder / "task.json").read_text()), sorted((folder / "nodes").iterdir())
    window_ms, until_ms = window_ms_of(task["window"]), pd.Timestamp(task["learn_until"], tz="UTC").value // 10**6
    log = LogOptions(timezone="UTC")
    learnt = read_views([(path, ReadOptions(), b"") for path in paths], log, Period(window_ms, None, until_ms))
    recipes = [(path, ReadOptions(), view.recipe) for path, view in zip(paths, learnt, strict=True)]
    later = read_views(recipes, log, Period(window_ms, until_ms))
    rows = pd.read_csv(folder / "truth.csv.gz", index_col=0, parse_dates=True)["class"]
    truth = pd.crosstab(rows.index.as_unit("ms").asi8 // window_ms, rows.to_numpy()).idxmax(axis=1)
    names, is_later = [path.name for path in paths], truth.index * window_ms >= until_ms
    views = (dict(zip(names, each, strict=True)) for each in (learnt, later))
    return Log(task["k"], window_ms, *views, truth[~is_later], truth[is_later])


def states_of(log: Log, seed: int, known: pd.Series | None = None) -> pd.Series:
    """Every window's state by its number. With `known` as examples, the states are their names."""
    examples = None
    if known is not None:
        codes, names = pd.factorize(known)
        examples = Numbering(window_ids(known.index.to_numpy(), log.window_ms), codes, dict(enumerate(names)))
    k, quorum = log.k if known is None else None, default_quorum(len(log.learnt))
    options = Options(k=k, seed=seed, period=Period(log.window_ms), examples=examples, min_nodes=quorum)
    outcome, models = inputs_of(log.learnt, NodeSettings(), options).run(options)
    later = label(models, outcome.rule, log.later)
    numbers = [window_numbers(each.ids, log.window_ms) for each in (outcome, later)]
    states = pd.Series(np.r_[outcome.labels, later.states], np.concatenate(numbers))
    return states[states >= 0] if known is None else states.map(outcome.names)


def hidden_markov(log: Log, seed: int, scaled: bool) -> pd.Series:
    """hmmlearn on all nodes' features at once, standardised or on treevote's scales. Later windows are filtered."""
    from hmmlearn.hmm import GaussianHMM
    from scipy.special import softmax

    def table(name: str, view: Features) -> pd.DataFrame:
        values = Scaler.fit(log.learnt[name]).scaled(view.values) if scaled else view.values
        return pd.DataFrame(values, window_numbers(view.ids, log.window_ms)).add_prefix(name)

    learnt, later = (
        pd.concat([table(*each) for each in views.items()], axis=1).sort_index() for views in (log.learnt, log.later)
    )
    kept = learnt.columns[learnt.std() > 0]
    unit = 1 if scaled else learnt[kept].std()
    learnt, later = (((each[kept] - learnt[kept].mean()) / unit).fillna(0) for each in (learnt, later))
    model = GaussianHMM(log.k, "diag", n_iter=50, random_state=seed).fit(learnt)
    variances = np.array([np.diag(each) for each in model.covars_])
    costs = ((later.to_numpy()[:, None] - model.means_) ** 2 / variances + np.log(variances)).sum(axis=2) / 2
    belief, path = np.full(log.k, 1 / log.k), []
    for row in costs:
        belief = softmax(np.log(belief @ model.transmat_ + 1e-12) - row)
        path.append(belief.argmax())
    return pd.Series(np.r_[model.predict(learnt), path], np.r_[learnt.index, later.index])


def figures(log: Log, states: pd.Series, are_named: bool = False) -> tuple[float, float]:
    """The share of later windows that are right, and their changes as a multiple of the truth's."""
    later = states.reindex(log.truth.index)
    meanings = log.known.groupby(states.reindex(log.known.index)).agg(lambda each: each.mode().iloc[0])
    n_changes = [np.count_nonzero(np.diff(pd.factorize(each)[0])) for each in (later, log.truth)]
    return ((later if are_named else later.map(meanings)) == log.truth).mean(), n_changes[0] / n_changes[1]


def two_days(log: Log) -> pd.Series:
    days = log.known.index * log.window_ms // DAY_MS
    return log.known[days.isin(days.unique()[1:3])]


METHODS: dict[str, Callable[[Log, int], tuple[float, float]]] = {
    "commonest": lambda log, seed: figures(log, pd.Series(0, log.known.index.append(log.truth.index))),
    "hmm": lambda log, seed: figures(log, hidden_markov(log, seed, scaled=False)),
    "hmm-scaled": lambda log, seed: figures(log, hidden_markov(log, seed, scaled=True)),
    "untaught": lambda log, seed: figures(log, states_of(log, seed)),
    "two-days": lambda log, seed: figures(log, states_of(log, seed, two_days(log)), are_named=True),
    "all-days": lambda log, seed: figures(log, states_of(log, seed, log.known), are_named=True),
}


def logs(data: Path, methods: list[str], n_seeds: int) -> Iterator[str]:
    loaded = {folder.name: load(folder) for folder in sorted((data / "forward").iterdir())}
    yield f"| | {' | '.join(loaded)} | Mean (range) | Changes |"
    for method in methods:
        right, changes = np.array(
            [[METHODS[method](log, seed) for seed in range(n_seeds)] for log in loaded.values()]
        ).T
        each, means = " | ".join(f"{share:.0%}" for share in right.mean(axis=0)), right.mean(axis=1)
        mean = f"{means.mean():.1%} ({means.min():.1%} to {means.max():.1%})"
        yield f"| {method} | {each} | {mean} | {changes.mean():.2f} |"


def tables(data: Path, n_seeds: int) -> Iterator[str]:
    """Up to five examples a class, and never over half of it. Both runs are scored on the other objects."""
    scores = []
    for path in sorted([*(data / "tables").glob("real_*"), *(data / "tables").glob("gene_*")]):
        table = pd.read_csv(path)
        classes, values = table.pop("class"), table.to_numpy(float)
        for seed in range(n_seeds):
            groups = classes.sample(frac=1, random_state=seed).groupby(classes)
            is_example = (groups.cumcount() < (groups.transform("size") // 2).clip(1, 5)).sort_index()
            examples = [str(name) if known else None for name, known in zip(classes, is_example, strict=True)]
            runs = (
                treevote.cluster(values, classes.nunique(), seed),
                treevote.cluster(values, None, seed, examples=examples),
            )
            others = (~is_example & classes.notna()).to_numpy()
            scores.append([adjusted_rand_score(classes[others], run.labels[others]) for run in runs])
    for title, means in zip(("k given", "examples"), np.reshape(scores, (-1, n_seeds, 2)).mean(axis=0).T, strict=True):
        yield f"{title}: ARI {means.mean():.3f} ({means.min():.3f} to {means.max():.3f})"


def year() -> Iterator[str]:
    """Three nodes with four columns each, in 5-minute windows."""
    random = np.random.default_rng(0)
    for n_days in (91, 182, 365):
        states = np.cumsum(random.random(288 * n_days) < 0.02) % 3
        ids = window_ids(np.arange(len(states)), 300_000)
        values = random.standard_normal((3, len(states), 4)) + 3 * np.eye(4)[states]
        views = {
            f"n{node}": replace(Features.of_array(each, ids), window_ms=300_000) for node, each in enumerate(values)
        }
        started = time.process_time()
        options = Options(k=3, period=Period(300_000))
        outcome, _ = inputs_of(views, NodeSettings(), options).run(options)
        seconds, peak_mb = time.process_time() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        ari = adjusted_rand_score(states, outcome.labels)
        yield f"{n_days} days: {seconds:.1f} s of CPU, a peak of {peak_mb:.0f} MB, ARI {ari:.3f}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["logs", "tables", "year"])
    parser.add_argument("--data", type=Path, default=Path("data"))
    parser.add_argument("--methods", nargs="+", choices=list(METHODS), default=list(METHODS))
    parser.add_argument("--seeds", type=int, default=5)
    given = parser.parse_args()
    parts = {
        "logs": logs(given.data, given.methods, given.seeds),
        "tables": tables(given.data, given.seeds),
        "year": year(),
    }
    for line in parts[given.part]:
        print(line, flush=True)
