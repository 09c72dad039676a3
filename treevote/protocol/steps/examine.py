"""What nodes with measurements can tell of a verdict: whether there is structure, and how sure a lone node is."""

from dataclasses import replace

import msgspec
import numpy as np

from treevote.ensemble.clustering import Clustering
from treevote.ensemble.one_thread import one_thread
from treevote.ensemble.voting.tally import SparseTally
from treevote.errors import BadMessageError
from treevote.numerics.arrays import Array, blocks
from treevote.phrases import listed, natural_order, quoted
from treevote.protocol.compare import Show, show, shown_labels
from treevote.protocol.job import Evidence, Job, Verdict
from treevote.protocol.query import NodeContext, PerNode, fits
from treevote.protocol.tree import Tree
from treevote.views import tuning
from treevote.views.choose_k import Levels
from treevote.views.holding import ViewHolding
from treevote.views.pool import Member
from treevote.views.steadiness import Steadiness
from treevote.views.structure import has_structure

_STEADINESS = "steadiness"  # its key in a context's scratch
_VOTES = 255
_PARTS = 10_000


class Examination(msgspec.Struct, frozen=True, array_like=True):
    has_structure: bool
    is_by_row: bool


class Examine(PerNode[Examination]):
    """Whether your measurements are more clustered than one lump, and whether you scaled them by row."""

    seed: int
    phase = "examine"
    reply_type = dict[int, Examination]

    def value(self, context: NodeContext) -> Examination:
        view = view_holding(context).view
        with one_thread():
            found = has_structure(view.points, np.random.default_rng(self.seed % 2**64))
        return Examination(found, bool(len(view.scaler.rarity)))

    def is_valid_value(self, value: Examination) -> bool:
        return True


class ShowToExamine(Show):
    phase = "examine"


class Resampled(msgspec.Struct, frozen=True, eq=False, array_like=True):
    """In parts of 10,000: the clusters' co-association, and the fit of each count from 2 that the node tried."""

    pair_shares: Array
    levels: Array


class Resample(PerNode[Resampled]):
    """Measure how steady the clustering shown is in your view alone."""

    seed: int
    n_clusters: int
    phase = "examine"
    reply_type = dict[int, Resampled]

    def value(self, context: NodeContext) -> Resampled:
        holding = view_holding(context)

        def of_rows(labels: Array) -> Array:
            codes = np.full(len(holding.view.points) + 1, -1, np.int32)
            codes[holding.rows] = labels.astype(np.int32) - 1
            return codes[:-1]

        pool = [of_rows(each.labels) for each in (holding.clustering, *holding.others)[Member.K_MEANS :]]
        random = np.random.default_rng(self.seed % 2**64)
        with one_thread():
            found = Steadiness.of(holding.view, of_rows(shown_labels(context)), self.n_clusters, pool, random)
        context.scratch[_STEADINESS] = found
        shares = found.pair_shares, np.array(list(holding.levels.fits.values()))
        return Resampled(*(np.rint(_PARTS * each).astype(np.uint16) for each in shares))

    def is_valid_value(self, value: Resampled) -> bool:
        n_levels = min(value.levels.size, tuning.MOST_TRIED)
        return fits(value.pair_shares, (self.n_clusters,) * 2, _PARTS) and fits(value.levels, (n_levels,), _PARTS)

    def max_cells(self, n_nodes: int) -> int:
        return n_nodes * (self.n_clusters**2 + tuning.MOST_TRIED)


class Doubts(PerNode[Array]):
    """For each object from `start` up to `stop`: the votes of 255 against its cluster, and the chief rival's code."""

    start: int
    stop: int
    n_clusters: int
    phase = "examine"
    reply_type = dict[int, Array]

    def value(self, context: NodeContext) -> Array:
        found, objects = context.scratch[_STEADINESS], slice(self.start, self.stop)
        support = found.support[found.owners[view_holding(context).rows[objects]]]
        own = np.arange(len(support)), shown_labels(context)[objects].astype(np.intp) - 1
        against = np.rint(_VOTES * (1 - support[own]))
        support[own] = -1
        return np.array([against, support.argmax(axis=1) * (against > 0)], np.uint8)

    def is_valid_value(self, value: Array) -> bool:
        return fits(value, (2, self.stop - self.start), _VOTES) and int(value[1].max()) < self.n_clusters

    def max_cells(self, n_nodes: int) -> int:
        return 2 * n_nodes * (self.stop - self.start)


def view_holding(context: NodeContext) -> ViewHolding:
    if not isinstance(holding := context.held, ViewHolding):
        raise BadMessageError("a query about measurements reached a node that has none")
    return holding


async def examined(tree: Tree, job: Job, verdict: Verdict) -> Verdict:
    """The verdict, with what the measurements tell of it. A lone voter's doubts take the place of its one vote."""
    viewers = {voter.index: voter.name for voter in job.voters if voter.has_view}
    if not viewers:
        return verdict
    replies = await tree.ask(Examine(job.options.seed), to=viewers) if verdict.structure is None else {}
    verdict = replace(verdict, structure=verdict.structure or any(each.has_structure for each in replies.values()))
    if by_row := sorted((viewers[index] for index, each in replies.items() if each.is_by_row), key=natural_order):
        views = listed(map(quoted, by_row))
        note = f"Most cells of view {views} are 0, so rows count by their shares, and rare columns weigh more."
        verdict = replace(verdict, notes=[*verdict.notes, note])
    k = verdict.tally.n_clusters
    if len(job.voters) > 1 or job.options.examples is not None or not 1 < k <= tuning.MOST_CLUSTERS:
        return verdict

    await show(tree, Clustering(verdict.labels, k), ShowToExamine)
    [resampled] = (await tree.ask(Resample(job.options.seed, k))).values()
    tallies = []
    for block in blocks(job.n_objects, k):
        [(against, rivals)] = (await tree.ask(Doubts(block.start, block.stop, k))).values()
        votes, objects = np.zeros((len(rivals), k), np.uint8), np.arange(len(rivals))
        votes[objects, rivals] = against
        votes[objects, verdict.labels[block].astype(np.intp) - 1] = _VOTES - against
        tallies.append(SparseTally.of(votes))
    verdict = replace(verdict, tally=SparseTally.stack(tallies), pair_shares=resampled.pair_shares / _PARTS)
    levels = Levels(dict(enumerate((resampled.levels / _PARTS).tolist(), 2)))
    if verdict.evidence or levels.best != k:
        return verdict
    return replace(verdict, evidence=[Evidence(*each) for each in levels.fits.items()], other_levels=levels.others)
