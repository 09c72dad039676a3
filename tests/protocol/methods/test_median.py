from unittest.mock import Mock

import numpy as np
import pytest

from treevote.ensemble.certificates import certificate, triangles
from treevote.ensemble.clustering import canonical
from treevote.ensemble.holdings import Holding
from treevote.protocol.job import Options
from treevote.protocol.run import run_holdings


@pytest.mark.parametrize(("weights", "n_solved"), [(None, 1), ({"0": 0.5}, 2), ({"0": 255}, 1)])
def test_the_certificate_reuses_the_relaxation_where_the_votes_have_its_weights(weights, n_solved, monkeypatch):
    clusterings = [canonical(row) for row in np.random.default_rng(0).integers(1, 4, (5, 30))]
    monkeypatch.setattr(triangles, "_costs", costs := Mock(wraps=triangles._costs))
    holdings = {str(node): Holding(each) for node, each in enumerate(clusterings)}
    outcome, _ = run_holdings(holdings, Options(method="median", metric="mirkin", certify=True, weights=weights))
    assert costs.call_count == n_solved
    shares = [(weights or {}).get(name, 1) for name in holdings]
    alone = certificate.certify(clusterings, canonical(outcome.labels + 1), "mirkin", shares)
    assert outcome.certificate.lower_bound == pytest.approx(alone.lower_bound, rel=1e-3)
