"""Made-up windows with known states, and runs on them."""

from dataclasses import replace

import numpy as np

from treevote.ensemble.windows import window_ids
from treevote.jobs.labelling import label
from treevote.protocol.job import Numbering, Options, Period
from treevote.protocol.run import run_holdings
from treevote.views.features import Features
from treevote.views.holding import holding_of

WINDOW_MS, DAY = 900_000, 96


def lasting_states(random, n_windows, k=2, length=12):
    """A Markov chain whose states last `length` windows on average."""
    return np.cumsum((random.random(n_windows) < 1 / length) * random.integers(1, k, n_windows)) % k


def sensor(random, states, apart=8.0, memory=0.0):
    """A column for each state, which is `apart` standard deviations higher in it. Noise lasts by `memory`."""
    noise = random.standard_normal((len(states), states.max() + 1))
    for row in range(1, len(noise)):
        noise[row] = memory * noise[row - 1] + np.sqrt(1 - memory**2) * noise[row]
    return noise + apart / np.sqrt(2) * np.eye(noise.shape[1])[states]


def windows(values, first=0):
    ids = window_ids(first + np.arange(len(values)), WINDOW_MS)
    return replace(Features.of_array(np.asarray(values, float), ids), window_ms=WINDOW_MS)


def examples_of(states, **fields):
    """The windows whose state is not -1, each named for its number."""
    names = {state: f"state {state}" for state in np.unique(states[states >= 0]).tolist()}
    return Numbering(window_ids(np.arange(len(states)), WINDOW_MS), states, names, **fields)


def learn(logs, n_windows=None, **options):
    """The outcome and the models of a run on the first windows of these arrays."""
    options = Options(period=Period(WINDOW_MS), **options)
    views = {f"n{node}": windows(log[:n_windows]) for node, log in enumerate(logs)}
    holdings = {name: holding_of(view, "auto", None, options.snapshot_request) for name, view in views.items()}
    return run_holdings(holdings, options)


def learn_and_label(logs, n_windows, **options):
    """The outcome of a run on the first windows, and what it makes of the others."""
    outcome, models = learn(logs, n_windows, **options)
    later = {f"n{node}": windows(log[n_windows:], n_windows) for node, log in enumerate(logs)}
    return outcome, label(models, outcome.rule, later)


def meanings(outcome, states):
    """Indexed by a cluster's number, the true state that it mostly was."""
    states = states[: len(outcome.labels)]
    return np.array([*(np.bincount(states[outcome.labels == each]).argmax() for each in outcome.clusters), -1, -1])
