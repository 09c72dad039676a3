from contextlib import closing

import numpy as np
import pytest

from treevote.coordinator.store.live import start_plan
from treevote.coordinator.store.records import LivePlan
from treevote.coordinator.store.store import Store
from treevote.views.decision import Rule

N_WINDOWS = 120


@pytest.mark.parametrize("seed", range(5))
def test_votes_in_any_order_with_repeats_gaps_and_pruning_give_the_states_of_one_pass(seed):
    """The ratings are so unsure that each window's state leans on those before it."""
    random, numbers = np.random.default_rng(seed), np.arange(N_WINDOWS)
    rule = Rule.of([0, 4, 7], {"a": 1, "b": 3, "c": 2}, 2, numbers, np.array([0, 4, 7])[numbers // 20 % 3])
    ratings = {
        node: np.column_stack(
            [random.choice(3, N_WINDOWS, p=[0.1, 0.85, 0.05]), random.integers(9, size=(N_WINDOWS, 3))]
        ).astype(np.uint8)
        for node in rule.weights
    }
    with closing(Store()) as store:
        with store.database.transaction() as db:
            start_plan(db, LivePlan(1, 1, 1_000, (0, 0), 0, rule, False, 0))
        store.live.add_votes("a", 0, N_WINDOWS, ratings["a"])
        store.live.prune(30_000, 10**6)
        while min((places := store.live.places()).values()) < N_WINDOWS:
            node = str(random.choice(list(places)))
            first = min(max(places[node] + int(random.integers(-3, 2)), 0), N_WINDOWS)
            stop = min(first + int(random.integers(1, 9)), N_WINDOWS)
            store.live.add_votes(node, first, stop, ratings[node][first:stop])
        found = store.timeline.between()
    expected = rule.decide(sum(rule.votes(node, rows) for node, rows in ratings.items()), numbers)
    kept = (numbers >= 30) & (expected.voters > 0)
    np.testing.assert_array_equal(found.starts_ms, 1_000 * numbers[kept])
    np.testing.assert_array_equal(found.clusters, expected.states[kept])
    np.testing.assert_array_equal(found.confidence, expected.confidence[kept])
    np.testing.assert_array_equal(found.voters, expected.voters[kept])
