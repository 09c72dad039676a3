from itertools import product

import numpy as np
import pytest
from msgspec.structs import replace

from treevote.views.decision import COSTS_PER_NAT, MEMORY, UNDECIDED, UNFAMILIAR, Rule, Seen

RULE = Rule([3, 7], {"a": 1, "b": 1, "c": 1})
STICKY = replace(RULE, moves=[[100_000, 1], [1, 100_000]])
FOR_3, FOR_7, STRANGE = [Seen.FAMILIAR, 0, 40], [Seen.FAMILIAR, 40, 0], [Seen.UNFAMILIAR, 96, 0]


def decided(rule, numbers=None, **ratings):
    return rule.decide(sum(rule.votes(node, np.array(rows, np.uint8)) for node, rows in ratings.items()), numbers)


def test_a_heavy_node_outvotes_two_light_ones():
    ratings = {"a": [FOR_7], "b": [FOR_3], "c": [FOR_3]}
    assert decided(RULE, **ratings).states == [3]
    assert decided(replace(RULE, weights={"a": 3, "b": 1, "c": 1}), **ratings).states == [7]


def test_the_costs_of_a_node_that_finds_an_object_unfamiliar_do_not_count():
    rule = replace(RULE, weights=dict.fromkeys("abcd", 1))
    faint = [[Seen.FAMILIAR, 0, 8]]
    found = decided(rule, a=[STRANGE], b=faint, c=faint, d=faint)
    assert (found.states, found.voters) == ([3], [4])
    assert found.confidence == pytest.approx(1 / (1 + np.exp(-3)), abs=1e-4)


def test_too_few_voters_decide_nothing():
    found = decided(replace(RULE, quorum=2), a=[FOR_3, FOR_3, [0, 0, 0]], b=[FOR_3, [0, 0, 0], [0, 0, 0]])
    assert (found.states.tolist(), found.voters.tolist()) == ([3, UNDECIDED, UNDECIDED], [2, 1, 0])
    assert not found.confidence[1:].any()


def test_a_minority_blinds_the_fleet_only_for_a_while_and_a_majority_for_good():
    numbers, sound, broken = np.arange(30), [FOR_3] * 30, [STRANGE] * 30
    assert decided(STICKY, numbers, a=broken, b=sound, c=sound).states.tolist() == [UNFAMILIAR] * MEMORY + [3] * 18
    assert (decided(STICKY, numbers, a=broken, b=broken, c=sound).states == UNFAMILIAR).all()


def test_a_state_outlasts_a_doubtful_window_and_a_clear_change_shows_at_once():
    rule, clear = replace(STICKY, trust=0.2, clear=4.0), [Seen.FAMILIAR, 96, 0]
    rows = [FOR_3] * 20 + [[Seen.FAMILIAR, 8, 0]] + [FOR_3] * 20 + [clear]
    assert decided(rule, np.arange(42), a=rows, b=rows).states.tolist() == [3] * 41 + [7]
    rows = [[Seen.FAMILIAR, 0, 96]] * 20 + [clear]
    assert decided(replace(STICKY, trust=0.7, clear=4.0), np.arange(21), a=rows).states[-1] == 7


def test_confidence_is_the_chance_over_all_paths():
    random = np.random.default_rng(0)
    costs, moves = random.integers(0, 20, (5, 2)), np.array([[30, 6], [6, 12]])
    chances, by_end = (moves + 0.5) / (moves + 0.5).sum(axis=1, keepdims=True), np.zeros(2)
    for path in product(range(2), repeat=5):
        start = (moves + 0.5).sum(axis=1)[path[0]]
        fit = np.exp(-costs[range(5), path].sum() / COSTS_PER_NAT)
        by_end[path[-1]] += start * chances[path[:-1], path[1:]].prod() * fit
    found = decided(replace(RULE, moves=moves.tolist()), np.arange(5), a=np.c_[np.ones(5), costs])
    assert found.states[-1] == RULE.clusters[by_end.argmax()]
    assert found.confidence[-1] == pytest.approx(by_end.max() / by_end.sum(), abs=1e-4)


def test_a_window_depends_on_a_bounded_past_alone():
    random = np.random.default_rng(0)
    numbers = np.sort(random.choice(330, 300, replace=False))
    rule = replace(STICKY, trust=0.3, clear=4.0, sharpness=0.7, window_ms=600_000, hours=[[0, 3], [2, 0]] * 12)
    seen = {"a": np.where(numbers % 100 < 40, 2, 1), "b": np.ones(300), "c": np.ones(300)}
    sums = sum(rule.votes(node, np.c_[seen[node], random.integers(0, 9, (300, 2))].astype(np.uint8)) for node in seen)
    whole = rule.decide(sums, numbers)
    for row, number in enumerate(numbers):
        near = (number - MEMORY <= numbers) & (numbers <= number)
        alone = rule.decide(sums[near], numbers[near])
        assert (alone.states[-1], alone.confidence[-1]) == (whole.states[row], whole.confidence[row])


def test_states_of_one_name_count_as_one():
    rule = Rule([0, 1, 2], {"a": 1})
    sums = rule.votes("a", np.array([[Seen.FAMILIAR, 0, 2, 1]], np.uint8))
    found = rule.decide(sums, names={0: "empty", 1: "busy", 2: "busy"})
    assert (rule.decide(sums).states, found.states) == ([0], [2])
    assert found.confidence == pytest.approx(1 - 1 / np.exp(-np.array([0, 2, 1]) / 8).sum(), abs=1e-4)


def test_a_rule_counts_only_moves_between_neighbouring_windows_of_its_states():
    rule = Rule.of([3, 7], {"a": 1}, 1, np.array([0, 1, 2, 3, 4, 9, 10]), np.array([3, 3, 7, UNFAMILIAR, 7, 3, 7]))
    assert rule.moves == [[1, 2], [0, 0]]
