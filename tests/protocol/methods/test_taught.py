import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from tests.made_up_logs import DAY, examples_of, lasting_states, learn, sensor
from treevote.ensemble.clustering import canonical
from treevote.ensemble.holdings import Holding
from treevote.errors import InputError
from treevote.protocol.job import Numbering, Options
from treevote.protocol.run import run_holdings
from treevote.views.features import Features
from treevote.views.holding import holding_of

RANDOM = np.random.default_rng(0)
TRUTH = lasting_states(RANDOM, 5 * DAY, 3)
LOGS = [sensor(RANDOM, TRUTH, 12) for _ in range(2)]


def named(outcome):
    return np.array([int(outcome.names.get(each, "state -1").split()[1]) for each in outcome.labels.tolist()])


def early(states):
    return np.where(np.arange(len(states)) < 2 * DAY, states, -1)


def test_examples_choose_the_states_and_hold_their_own_windows():
    wanted = TRUTH // 2
    known = early(wanted)
    known[:3] = wanted[:3] = 1 - wanted[:3]
    assert np.array_equal(named(learn(LOGS, examples=examples_of(known))[0]), wanted)


@pytest.mark.parametrize(("taught", "k"), [([0, 2], 3), ([1], 3), ([1], None)])
def test_further_states_are_found_beside_the_named(taught, k):
    wanted = np.where(np.isin(TRUTH, taught), TRUTH, -1)
    outcome, _ = learn(LOGS, k=k, examples=examples_of(early(wanted)))
    assert np.array_equal(named(outcome), wanted)
    assert adjusted_rand_score(TRUTH, outcome.labels) == 1


def guides_of(states):
    return examples_of(states, is_given=False, is_held=np.zeros(len(states), bool))


def test_guides_keep_their_numbers_and_stay_where_the_nodes_mostly_find_them():
    wanted = np.array([9, 4, 6])[TRUTH]
    wanted[:5] = 4 if wanted[0] != 4 else 6
    timeline = guides_of(np.array([4, 6, 9])[TRUTH])
    assert np.array_equal(learn(LOGS, k=3, examples=guides_of(early(wanted)), align_to=timeline)[0].labels, wanted)


def test_a_new_name_takes_the_number_of_the_unnamed_state_that_it_matches():
    timeline = Numbering(examples_of(TRUTH).ids, TRUTH, {2: "old"}, first_free=3, is_given=False)
    outcome, _ = learn(LOGS, examples=examples_of(early(TRUTH + 3)), align_to=timeline)
    assert outcome.names == {0: "state 3", 1: "state 4", 5: "state 5"}


def test_guides_move_where_the_nodes_cannot_tell_them_apart():
    outcome, _ = learn([sensor(RANDOM, TRUTH // 2, 12) for _ in range(2)], k=3, examples=guides_of(TRUTH))
    assert np.mean(named(outcome)[TRUTH < 2] == TRUTH[TRUTH < 2]) < 0.7


def test_states_that_are_all_well_taught_need_no_guides():
    wanted, is_held = TRUTH % 2, np.arange(len(TRUTH)) % 8 < 7
    examples = examples_of(np.r_[wanted[:-1], 1 - wanted[-1:]], is_held=is_held)
    assert np.array_equal(named(learn(LOGS, k=2, examples=examples)[0]), wanted)


def test_a_larger_k_takes_windows_from_guides_and_not_from_examples():
    assert adjusted_rand_score(TRUTH, learn(LOGS, k=3, examples=guides_of(TRUTH // 2))[0].labels) == 1
    assert "The examples leave room for only 2 clusters." in learn(LOGS, k=3, examples=examples_of(TRUTH // 2))[0].notes


def test_a_small_k_drops_guides_and_refuses_examples():
    outcome, _ = learn(LOGS, k=2, examples=guides_of(TRUTH))
    assert set(named(outcome)) == set(np.argsort(np.bincount(TRUTH))[1:])
    with pytest.raises(InputError, match="name 3 states, so --k 2 is too few"):
        learn(LOGS, k=2, examples=examples_of(TRUTH))


def test_examples_of_other_objects_are_refused_unless_a_store_gave_them():
    others = np.r_[np.full(len(TRUTH), -1), 0, 1]
    with pytest.raises(InputError, match="No object of --examples"):
        learn(LOGS, examples=examples_of(others))
    assert not learn(LOGS, k=3, examples=examples_of(others, is_given=False))[0].names


@pytest.mark.parametrize("n_each", [1, 2, 5])
def test_a_few_examples_pick_the_trait_that_a_table_is_divided_by(n_each):
    right = []
    for random in map(np.random.default_rng, range(4)):
        truth = np.arange(200) % 2
        table = Features.of_array(np.hstack([sensor(random, truth, 8), random.standard_normal((200, 3))]))
        options = Options(
            examples=Numbering(None, np.where(np.arange(200) < 2 * n_each, truth, -1), examples_of(truth).names)
        )
        outcome, _ = run_holdings({"table": holding_of(table, "auto", None, options.snapshot_request)}, options)
        right.append(np.mean(named(outcome) == truth))
    assert min(right) > 0.95


def test_nodes_that_hold_only_labels_learn_from_examples_too():
    holdings = {f"n{node}": Holding(canonical((TRUTH + node) % 3 + 1), None) for node in range(3)}
    examples = Numbering(None, early(TRUTH % 2), {0: "state 0", 1: "state 1"})
    assert np.array_equal(named(run_holdings(holdings, Options(examples=examples))[0]), TRUTH % 2)
