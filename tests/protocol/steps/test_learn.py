from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from treevote.protocol.job import Numbering, Options
from treevote.protocol.run import run_holdings
from treevote.views.features import Feature, Features
from treevote.views.holding import holding_of


def run_on(sizes, algorithm="auto", **options):
    """Two nodes, of which the first shares its means. Its last column tells most, and its name holds a cell."""
    random, truth = np.random.default_rng(0), np.repeat(np.arange(len(sizes)), sizes)
    options = Options(k=len(sizes), align_to=Numbering(None, np.array([7, 2, 4])[truth]), **options)
    columns = [Feature("noise", "noise"), Feature("faint", "faint"), Feature("mode = secret", "mode", alias="mode 1")]
    views = [
        replace(Features.of_array(random.standard_normal((len(truth), 3)) + truth[:, None] * apart), columns=columns)
        for apart in ([0, 1.5, 40], [30, 30, 30])
    ]
    holdings = {
        f"n{node}": holding_of(view, algorithm, None, options.snapshot_request, node == 0)
        for node, view in enumerate(views)
    }
    return *run_holdings(holdings, options), views, truth


@pytest.mark.parametrize("algorithm", ["auto", "kmeans"])
def test_models_and_means_follow_the_numbers_of_the_outcome(algorithm):
    outcome, models, views, truth = run_on([100, 80, 60], algorithm)
    assert outcome.clusters == outcome.rule.clusters == [2, 4, 7]
    assert np.array_equal(np.array([2, 4, 7])[models["n1"].rate(views[1])[:, 1:].argmin(axis=1)], outcome.labels)
    [means] = outcome.means
    assert (means.node, means.columns) == ("n0", ["mode 1", "faint", "noise"])
    expected = [views[0].values[truth == each].mean(axis=0)[::-1] for each in (1, 2, 0)]
    np.testing.assert_allclose(means.values, expected, rtol=1e-5)


def test_nothing_is_told_of_a_cluster_of_fewer_than_ten():
    outcome, *_ = run_on([60, 10, 9])
    assert [None in row for row in outcome.means[0].values] == [False, True, False]
    assert outcome.means[0].values[1] == [None] * 3
    assert {trait.cluster for trait in outcome.traits} == {2, 7}


def test_a_rank_is_the_chance_of_being_above_the_rest_and_names_no_cell():
    outcome, _, views, truth = run_on([900, 80, 60])
    ranks = {trait.feature: trait.rank for trait in outcome.traits if (trait.node, trait.cluster) == ("n0", 2)}
    assert ranks.keys() == {"faint", "mode 1"}
    assert ranks["faint"] == pytest.approx(100 * roc_auc_score(truth == 1, views[0].values[:, 1]), abs=1.5)
