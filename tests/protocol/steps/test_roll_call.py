import numpy as np
import pytest

from tests.made_up_logs import WINDOW_MS, windows
from treevote.ensemble.clustering import canonical
from treevote.ensemble.holdings import Holding
from treevote.errors import RunError
from treevote.protocol.job import Options, Period
from treevote.protocol.run import run_holdings


def run(firsts, min_nodes):
    """Each node has 20 windows from its own first, and node a has no weight."""
    labels = canonical(1 + np.arange(20) % 2)
    holdings = {name: Holding(labels, windows(np.zeros((20, 1)), first).ids) for name, first in firsts.items()}
    return run_holdings(holdings, Options(weights={"a": 0}, min_nodes=min_nodes, period=Period(WINDOW_MS)))[0]


@pytest.mark.parametrize("stray", [{}, {"d": 1_000}])
def test_a_node_of_no_weight_counts_toward_the_quorum_whatever_another_nodes_windows_are(stray):
    firsts = dict.fromkeys("abc", 0) | stray
    assert [node.name for node in run(firsts, 3).nodes] == ["b", "c"]
    with pytest.raises(RunError, match=rf"^3 of the {len(firsts)} nodes can vote, and the run needs 4 \(--min-nodes\)"):
        run(firsts, 4)
