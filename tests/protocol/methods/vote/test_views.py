from dataclasses import replace

import msgspec
import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score

from benchmarks.multiview import crossed_traits
from benchmarks.one_table import separated_blobs
from treevote.coordinator.status import RunRequest
from treevote.coordinator.topology.plan import Topology
from treevote.ensemble.clustering import canonical
from treevote.ensemble.holdings import Holding
from treevote.ensemble.windows import window_ids
from treevote.errors import InputError, RunError
from treevote.node.sources.source import Fixed
from treevote.protocol.gather import Objects
from treevote.protocol.job import Options, Period
from treevote.protocol.methods.vote.referee import best_of
from treevote.protocol.query import NodeContext
from treevote.protocol.run import run_holdings
from treevote.protocol.steps.roll_call import call_roll
from treevote.protocol.tree import Tree, run_in_process
from treevote.simulation.clock import run_in_virtual_time
from treevote.simulation.faults import Crash, Script
from treevote.simulation.fleet import Fleet, run_simulated
from treevote.simulation.network import Network, Weather
from treevote.views import holding_of
from treevote.views.features import Features
from treevote.views.fleet_pools import Pools

pytestmark = pytest.mark.slow


def holdings_of(views, options, algorithm="auto", ids=None):
    window_ms, request = options.period and options.period.window_ms, options.snapshot_request
    features = [
        replace(Features.of_array(view, ids and ids[node]), window_ms=window_ms) for node, view in enumerate(views)
    ]
    return {f"n{node}": holding_of(each, algorithm, None, request) for node, each in enumerate(features)}


def consensus(views, algorithm="auto", **options):
    return run_holdings(holdings_of(views, Options(**options), algorithm), Options(**options))[0]


def blobs(sizes, n_views=3, seed=0):
    random = np.random.default_rng(seed)
    views, truths = zip(*(separated_blobs(random, np.array(sizes), 3) for _ in range(n_views)), strict=True)
    return list(views), truths[0]


def digits(n_objects=600):
    images, truth = load_digits(return_X_y=True)
    return np.hsplit(images[:n_objects], 4), truth[:n_objects]


def test_several_clusterings_a_node_beat_one_and_a_noise_node_costs_nothing():
    views, truth = digits()
    noise = np.random.default_rng(0).standard_normal((len(truth), 10))
    one, several, noisy = (consensus(*each, k=10) for each in ([views, "kmeans"], [views], [[*views, noise]]))
    scores = [normalized_mutual_info_score(truth, each.labels) for each in (one, several, noisy)]
    assert scores[1] > scores[0] + 0.03
    assert scores[2] > scores[1] - 0.02
    assert [node.name for node in noisy.nodes if node.odd] == ["n4"]


@pytest.mark.parametrize(("k", "seed"), [(5, 0), (5, 1), (None, 2)])
def test_a_cluster_with_most_of_the_objects_stays_whole(k, seed):
    views, truth = blobs([480, 30, 30, 30, 30], seed=seed)
    assert adjusted_rand_score(truth, consensus(views, k=k).labels) == 1


def test_without_k_the_fleet_finds_clusters_that_no_node_sees_alone():
    random, truth = np.random.default_rng(0), np.arange(600) % 6
    views = [
        12 * np.eye(3)[groups][truth] + random.standard_normal((600, 3))
        for groups in ([0, 0, 1, 1, 2, 2], [0, 1, 1, 2, 2, 0], [0, 1, 2, 0, 1, 2])
    ]
    outcome = consensus(views)
    assert adjusted_rand_score(truth, outcome.labels) == 1
    assert max(outcome.evidence, key=lambda each: each.agreement).k == 6


@pytest.mark.parametrize(("k", "seed"), [(8, 0), (8, 1), (8, 2), (8, 3), (None, 4)])
def test_views_that_each_show_another_trait_are_crossed(k, seed):
    views, truth = crossed_traits(np.random.default_rng(seed))
    assert adjusted_rand_score(truth, consensus(views, k=k).labels) == 1


def refereed(views, solutions):
    """The place of the solution, as codes from 0, that the referee takes."""
    options, objects = Options(k=int(solutions[0].max()) + 1), Objects.first(0, len(views[0])).among(len(views[0]))
    holdings = holdings_of(views, options)
    tree, contexts = Tree(list(holdings)), [NodeContext(*each) for each in enumerate(holdings.values())]
    job = run_in_process(call_roll(tree, options), contexts).job
    voters = sorted(job.voters, key=lambda each: each.index)
    labels = [
        np.array([each.labels[objects] for each in (held.clustering, *held.others)]) for held in holdings.values()
    ]
    offered = [solution[objects] + 1 for solution in solutions]
    taken = run_in_process(best_of(tree, voters, job, Pools(labels, np.ones(len(views), int)), offered), contexts)
    return [each is taken for each in offered].index(True)


@pytest.mark.parametrize("seed", range(3))
def test_a_dominant_cluster_stays_whole_though_all_views_would_halve_it_alike(seed):
    random = np.random.default_rng(seed)
    points, truth = separated_blobs(random, np.array([480, 30, 30, 30, 30]), 3)
    halved = np.where(truth > 0, truth.clip(max=3), 4 * (points[:, 0] > np.median(points[truth == 0, 0])))
    assert refereed([points + 0.1 * random.normal(size=points.shape) for _ in range(2)], [halved, truth]) == 1


def test_a_cut_that_is_clear_in_one_view_alone_does_not_beat_one_that_both_show():
    random, truth, other = np.random.default_rng(0), np.arange(400) % 2, np.arange(400) // 200
    views = [random.standard_normal((400, 2)) + np.outer(truth, [4, 0]) for _ in range(2)]
    views[0][:, 1] += 10 * other
    assert refereed(views, [other, truth]) == 1


def test_views_that_share_little_do_not_give_one_giant_cluster():
    random, truth = np.random.default_rng(0), np.arange(300) % 3
    views = [random.standard_t(3, (300, 8)) + 2 * np.eye(8)[truth] for _ in range(3)]
    assert max(consensus(views, k=3).sizes) < 150


def test_objects_outside_the_sample_and_objects_that_few_nodes_saw_are_placed():
    views, truth = blobs([4_000, 3_000, 2_000])
    rows = np.arange(len(truth))
    views[0][rows % 3 == 0] = views[1][rows % 5 == 0] = views[2][rows % 10 == 0] = np.nan
    outcome, unseen = consensus(views, k=3), rows % 30 == 0
    assert np.array_equal(outcome.labels, np.where(unseen, -1, truth))
    assert set(outcome.confidence[(rows % 15 == 0) & ~unseen].round(2)) == {0.33}


def test_a_node_has_one_voice_beside_nodes_with_labels_and_weights_count():
    (view, *_), truth = blobs([100, 80, 60])
    theirs = np.where(np.arange(240) % 6 == 0, (truth + 1) % 3, truth)
    holdings = holdings_of([view], Options(k=3)) | dict.fromkeys("abc", Holding(canonical(theirs, None)))
    assert adjusted_rand_score(theirs, run_holdings(holdings, Options(k=3))[0].labels) == 1
    assert adjusted_rand_score(truth, run_holdings(holdings, Options(k=3, weights={"n0": 20}))[0].labels) == 1


def test_more_clusters_than_distinct_objects_are_refused():
    views = [np.arange(40.0)[:, None] % 2, np.arange(40.0)[:, None] // 20]
    with pytest.raises(InputError, match="4"):
        consensus(views, k=5)


@pytest.mark.parametrize(("k", "shape"), [(10, "chain"), (None, "star")])
def test_any_tree_order_and_names_give_the_result_of_one_process(k, shape):
    views, _ = digits(300)
    options = Options(k=k, period=Period(1_000), certify=True)
    ids = [window_ids(np.delete(np.arange(300), gap), 1_000) for gap in (slice(0), slice(9), slice(50, 99), slice(0))]
    views = [view[each.positions_in(ids[0])] for view, each in zip(views, ids, strict=True)]
    holdings = holdings_of(views, options, ids=ids)
    alone = run_holdings(holdings, options)[0]
    fleet = run_simulated(dict(zip("zyxw", holdings.values(), strict=True)), options, Topology(kind=shape))
    assert np.array_equal(alone.labels, fleet.labels)
    assert np.array_equal(alone.confidence, fleet.confidence)
    assert fleet.certificate.objective == alone.objective
    assert np.bincount(fleet.voters).tolist() == [0, 0, 0, 58, 242]
    assert fleet.traffic.bytes_by_phase["ids"] < 1_000


def test_in_a_run_on_windows_a_node_with_other_objects_abstains():
    views, truth = blobs([30, 20], 2)
    options = Options(k=2, period=Period(1_000))
    ids, labels = window_ids(np.arange(50), 1_000), canonical(truth, None)
    holdings = holdings_of(views, options, ids=[ids, ids]) | {"windows": Holding(labels, ids), "rows": Holding(labels)}
    assert [each.name for each in run_holdings(holdings, options)[0].excluded] == ["rows"]
    with pytest.raises(RunError, match="not windows of this length"):
        run_holdings(holdings, msgspec.structs.replace(options, period=Period(60_000)))


def test_one_wrong_clock_costs_only_its_own_vote():
    views, truth = blobs([30, 20])
    options = Options(k=2, period=Period(1_000))
    ids = [window_ids(np.arange(50) + first, 1_000) for first in (0, 10**9, 10**9)]
    holdings = holdings_of(views, options, ids=ids)
    outcome, models = run_holdings(holdings, options)
    assert ([each.name for each in outcome.excluded], list(models)) == (["n0"], ["n1", "n2"])
    assert outcome.labels.tolist() == [-1] * 50 + truth.tolist()
    with pytest.raises(RunError, match="check its clock"):
        run_holdings(holdings, msgspec.structs.replace(options, min_nodes=3))
    with pytest.raises(InputError, match=r"1970-01-01T00:00:00Z.*clocks"):
        run_holdings({name: holdings[name] for name in ("n0", "n1")}, options)


@pytest.mark.parametrize("number", [3, 6, 7])
def test_after_a_node_is_lost_the_result_is_that_of_the_others(number):
    options = Options(k=10)
    holdings = holdings_of(digits(200)[0], options)

    async def through_a_crash():
        async with Fleet(Network(Weather(), seed=1), {name: Fixed(each) for name, each in holdings.items()}) as fleet:
            await fleet.ready()
            return await fleet.run(
                RunRequest(options, Topology(kind="chain")), Script(fleet, (number, Crash("n1", 1e6)))
            )

    outcome = run_in_virtual_time(through_a_crash())
    rest = run_holdings({name: each for name, each in holdings.items() if name != "n1"}, options)[0]
    assert [each.name for each in outcome.excluded] == ["n1"]
    assert np.array_equal(outcome.labels, rest.labels)
    assert np.array_equal(outcome.confidence, rest.confidence)
