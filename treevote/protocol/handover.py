"""Where a run with windows ends and live labelling takes over. A fleet and `--learn-until` both go by this."""

import numpy as np

from treevote.ensemble.clustering import Array
from treevote.ensemble.windows import window_numbers
from treevote.protocol.outcome import Outcome
from treevote.protocol.timeline import Timeline


def default_quorum(n_nodes: int) -> int:
    """How many voters a run or a live window needs unless the user says: a majority."""
    return n_nodes // 2 + 1


def timeline_of(outcome: Outcome) -> Timeline:
    """The windows of a run, with their states."""
    numbers, window_ms, voters = _windows(outcome)
    confidence = np.nan_to_num(outcome.confidence)
    lengths_ms = np.full(len(numbers), window_ms)
    return Timeline(numbers * window_ms, lengths_ms, outcome.labels, confidence, voters, outcome.names)


def first_live_window(outcome: Outcome, quorum: int) -> int:
    """The number of the window after the last that a quorum voted on."""
    numbers, _, voters = _windows(outcome)
    return int(numbers[voters >= min(quorum, voters.max())][-1]) + 1


def _windows(outcome: Outcome) -> tuple[Array, int, Array]:
    assert outcome.options.period and outcome.ids and outcome.voters is not None  # noqa: PT018
    window_ms = outcome.options.period.window_ms
    return window_numbers(outcome.ids, window_ms), window_ms, outcome.voters
