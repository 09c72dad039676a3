import numpy as np

from tests.made_up_logs import WINDOW_MS, lasting_states, sensor, windows
from treevote.protocol.job import Job, Options, Period, Voter
from treevote.protocol.methods.vote.run_off import count_and_run_off, to_learn_from
from treevote.protocol.query import NodeContext
from treevote.protocol.tree import Tree, run_in_process
from treevote.views.holding import holding_of


def run_off(logs, solution, weights=(1, 1, 1), in_time=False):
    """Each object's cluster from 0, and the winner of the count alone."""
    options = Options(k=2, period=Period(WINDOW_MS) if in_time else None)
    holdings = [holding_of(windows(log), "auto", None, options.snapshot_request) for log in logs]
    voters = [Voter(node, f"n{node}", weights[node], 2, len(solution), b"", True) for node in range(len(logs))]
    job = Job(options, voters, len(solution), np.arange(len(solution)) if in_time else None)
    objects = to_learn_from(job, solution + 1)
    work = count_and_run_off(Tree(["n0", "n1", "n2"]), job, objects, solution[objects.among(len(solution))] + 1)
    contexts = [NodeContext(node, holding, weight=weights[node]) for node, holding in enumerate(holdings)]
    labels, tally = run_in_process(work, contexts)
    return labels - 1, tally.winners() - 1


def test_one_sure_node_outweighs_two_doubtful_ones():
    random = np.random.default_rng(0)
    truth = random.integers(0, 2, 600)
    start = np.where(random.random(600) < 0.05, 1 - truth, truth)
    labels, counted = run_off([sensor(random, truth, apart) for apart in (9, 1, 1)], start)
    assert np.mean(counted == truth) < 0.93
    assert np.mean(labels == truth) > 0.99


def test_windows_are_smoothed_over_time():
    random = np.random.default_rng(0)
    truth = lasting_states(random, 600, length=30)
    logs = [sensor(random, truth, 1.5) for _ in range(3)]
    alone, in_time = (np.mean(run_off(logs, truth, in_time=each)[0] == truth) for each in (False, True))
    assert in_time > alone + 0.04


def test_a_heavy_node_wins_the_run_off():
    random = np.random.default_rng(0)
    truth = random.integers(0, 2, 600)
    own = np.r_[1 - truth[:20], truth[20:]]
    logs = [sensor(random, each, 12) for each in (own, truth, truth)]
    assert np.array_equal(run_off(logs, truth)[0], truth)
    assert np.array_equal(run_off(logs, truth, weights=(20, 1, 1))[0], own)
