"""Windows follow one another, and a state tends to last. This takes that into account as far as the data show it."""

import numpy as np

from treevote.ensemble.clustering import Array

# Evidence travels this many windows each way.
_SWEEPS = 12


def likeliest_path(costs: Array, states: Array, n_states: int) -> Array:
    """Each window's best place in a hidden Markov chain whose transitions are those of the cheapest states.

    Window `t` may be in `states[place, t]` at `costs[place, t]` nats. Where states come in no order, that is the
    cheapest place. Min-sum messages are passed for all windows at once, since Viterbi's loop is slow in Python.
    """
    cheapest = states[costs.argmin(axis=0), np.arange(states.shape[1])].astype(np.intp)
    pairs = np.bincount(cheapest[:-1] * n_states + cheapest[1:], minlength=n_states**2).reshape(n_states, n_states)
    shares = (np.bincount(cheapest, minlength=n_states) + 1) / (len(cheapest) + n_states)
    by_chance = np.outer(shares, shares) * pairs.sum()
    changes = -np.log((pairs + 1) / (by_chance + 1)).astype(np.float32)
    steps, costs = changes[states[:, None, :-1], states[None, :, 1:]], costs.astype(np.float32)
    before, after = np.zeros((2, *costs.shape), np.float32)
    for _ in range(_SWEEPS):
        before[:, 1:] = ((costs + before)[:, None, :-1] + steps).min(axis=0)
        after[:, :-1] = ((costs + after)[None, :, 1:] + steps).min(axis=1)
        before -= before.min(axis=0)
        after -= after.min(axis=0)
    return (costs + before + after).argmin(axis=0)
