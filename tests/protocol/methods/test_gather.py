import numpy as np
import pytest

from benchmarks import cases
from tests.protocol.test_invariant import ensemble_of
from treevote.protocol.count_cost import busiest, loads, usual_sizes
from treevote.protocol.gather import Gather, GatherVotes, Objects, Rows, fetch, gather, poll
from treevote.protocol.job import Options
from treevote.protocol.query import NodeContext
from treevote.protocol.steps.roll_call import call_roll
from treevote.protocol.tree import Tree, run_in_process
from treevote.protocol.tree_shape import subtree_sums
from treevote.wire.codec import encode, wrap


def test_no_label_is_sent_twice_and_only_one_of_two_copies_is_asked(monkeypatch):
    labels, _ = cases.thinly_labelled(np.random.default_rng(0))
    ensemble = ensemble_of(labels[[0, 1, 2, 2], :5_000])
    contexts = [NodeContext(index, holding) for index, holding in enumerate(ensemble.holdings().values())]
    tree, n_sent, answer = Tree(ensemble.names, sizes=[4, 3, 2, 1]), [], Gather.answer
    job = run_in_process(call_roll(tree, Options(seed=5)), contexts).job
    held = np.array([contexts[voter.index].clustering.labels for voter in job.voters])
    monkeypatch.setattr(Gather, "answer", lambda query, context: n_sent.append(query.size) or answer(query, context))

    for size in (300, 100, 700):
        sample = Objects.first(5, size)
        polled = run_in_process(poll(tree, job, job.voters, sample), contexts)
        assert np.array_equal(polled, held[:, sample.among(job.n_objects)])
    assert sum(n_sent) == 3 * 700
    gathered = run_in_process(gather(tree, job), contexts)
    some = run_in_process(fetch(tree, job, job.voters, GatherVotes.of(job, np.array([0, 7, 900]))), contexts)
    assert np.array_equal([each.labels for each in gathered], held)
    assert np.array_equal(some, held[:, [0, 7, 900]])
    assert sum(n_sent) == 3 * job.n_objects


@pytest.mark.parametrize("n_objects", [200, 5_000])
def test_every_form_holds_the_same_labels_and_nodes_that_agree_cost_less_together(n_objects):
    random = np.random.default_rng(0)
    labels = (cases.plain(0.05, 8, n_objects=n_objects)(random)[0] + 1).astype(np.uint8)
    labels[random.random(labels.shape) < 0.01] = 0
    query, apart = Gather(n_objects, 10, 0, stop=n_objects), Rows([row[None] for row in labels])
    forms = list(query.forms(apart))
    for form in forms:
        assert query.is_valid(form, range(8))
        assert not query.is_valid(form, range(7))
        assert np.array_equal(form.rows(), labels)
    assert min(len(encode(wrap(form))) for form in forms) < 0.7 * len(encode(wrap(apart)))


def test_a_links_load_is_the_asked_nodes_beyond_it():
    parents, asked = [None, 0, 1, 1, 0, None, 5], [2, 3, 5]
    expected = subtree_sums(parents, [node in asked for node in range(7)])
    assert loads(subtree_sums(parents, [1] * 7), asked).tolist() == expected
    assert busiest(subtree_sums(parents, [1] * 7), np.array([1, 2, 4, 8, 9, 3, 5])) == 2 + 4 + 8
    assert usual_sizes(7).tolist() == subtree_sums([None, 0, 0, 0, 0, 1, 1], [1] * 7)
