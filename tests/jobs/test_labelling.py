import numpy as np

from tests.made_up_logs import DAY, lasting_states, learn, meanings, sensor, windows
from treevote.jobs.labelling import label
from treevote.views.decision import MEMORY, UNDECIDED, UNFAMILIAR

RANDOM = np.random.default_rng(0)
TRUTH = lasting_states(RANDOM, 5 * DAY)
LOGS = [20 + sensor(RANDOM, TRUTH, 10) / 10 for _ in range(3)]
OUTCOME, MODELS = learn(LOGS, 4 * DAY, k=2)


def later(*logs):
    return label(MODELS, OUTCOME.rule, {f"n{node}": windows(log, 4 * DAY) for node, log in enumerate(logs)})


def test_no_data_is_told_from_unfamiliar():
    logs = np.array(LOGS)[:, 4 * DAY :]
    logs[:, 5], logs[:, 6], logs[0, 7] = np.nan, 90, np.nan
    found = later(*logs[:2], logs[2, :50])
    assert (found.states[5:7].tolist(), found.voters[4:8].tolist()) == ([UNDECIDED, UNFAMILIAR], [3, 0, 3, 2])
    assert (len(found.ids), found.voters[50]) == (DAY, 2)
    assert np.array_equal(meanings(OUTCOME, TRUTH)[found.states[7:]], TRUTH[4 * DAY + 7 :])


def test_a_node_that_changes_to_fahrenheit_does_not_blind_the_fleet():
    first, *others = np.array(LOGS)[:, 4 * DAY :]
    states = later(32 + 1.8 * first, *others).states
    assert np.array_equal(meanings(OUTCOME, TRUTH)[states[MEMORY:]], TRUTH[4 * DAY + MEMORY :])
