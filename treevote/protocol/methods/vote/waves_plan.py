"""Whether to count in waves, and in which. The panel's labels for the sample serve as a rehearsal.

Nothing here may look at the tree, since waves decide the result.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from treevote.ensemble.clustering import Array
from treevote.ensemble.voting.ballot import SCORE_RATIO, Ballot
from treevote.protocol.count_cost import ROUND_BITS, USUAL_CHILDREN, label_bits, mask_bits, sum_bits, usual_sizes
from treevote.protocol.job import Job, Voter
from treevote.protocol.methods.vote.waves import NEGLIGIBLE, Standing, Waves

# The least lead that settles an object. If the model is right, about 1 object in 10,000 is then settled wrongly.
_LEAD_NATS = 8.4
# No object is settled on fewer votes.
_FIRST_VOTES = 3
# Real nodes err together. So the lead is raised until the panel overturns no more than this share of the sample.
_OVERTURNED = 1 / 2_000
# The list of open objects costs as much as a vote, so a wave is joined to the next unless it settles this share.
_WORTH_A_WAVE = 0.3
# Waves must promise to cost less than this share of a full count.
_SAVING = 0.85
# Past this many clusters, scoring each for every object takes too long.
_MAX_CLUSTERS = 320


@dataclass(frozen=True)
class Rehearsal:
    """`labels[i]` are those of `voters[i]`, who has `ballots[i]`, for the `objects` of a fair sample."""

    voters: Sequence[Voter]
    ballots: Sequence[Ballot]
    labels: Sequence[Array]
    objects: Array


def may_wave(job: Job, panel: Sequence[Voter], n_clusters: int) -> bool:
    """A few nodes cannot stand for all if one of those far outweighs them."""
    is_level = max(job.weights) * len(panel) <= 2 * sum(voter.weight for voter in panel)
    return bool(panel) and is_level and 1 < n_clusters <= _MAX_CLUSTERS and len(job.voters) > _FIRST_VOTES


def plan_waves(
    job: Job, panel: Rehearsal, others: Sequence[Voter], n_clusters: int, head_start: Array | None
) -> Waves | None:
    """None if a full count would cost about as little. `others` are the nodes outside the panel, in seeded order."""
    voters, n_surveyed = [*panel.voters, *others], len(panel.voters)
    ends = _possible_ends(voters, n_surveyed, job.n_objects)
    rehearsed = [end for end in ends if end <= n_surveyed]
    standing, rounds = Standing(n_clusters, len(panel.objects), job, head_start), []
    for wave in map(slice, [0, *rehearsed], rehearsed):
        standing.add(panel.labels[wave], panel.ballots[wave], voters[wave])
        rounds.append(standing.leaders())
    winners, leads = map(np.array, zip(*rounds, strict=True))

    least = _LEAD_NATS / math.log(SCORE_RATIO) * sum(voter.weight for voter in panel.voters) / n_surveyed
    misleading = np.sort(np.where(winners != winners[-1], leads, 0).max(axis=0))
    lead = max(least, misleading[-1 - int(_OVERTURNED * len(misleading))] + 1)

    is_all_surveyed = len(panel.objects) == job.n_objects
    open_after = _open_after(ends, leads >= lead, len(rehearsed) - 1 if is_all_surveyed else 0)
    waves = Waves(voters, list(open_after), lead, n_surveyed)
    stray_share = 1 - standing.votes.max(axis=0).sum() / max(standing.votes.sum(), 1)
    is_cheaper = _is_cheaper(job, panel, open_after, n_clusters, stray_share, head_start is not None)
    return waves if is_cheaper else None


def _possible_ends(voters: Sequence[Voter], n_surveyed: int, n_objects: int) -> list[int]:
    """Each gives an object half as many votes again as the last. The panel ends one, and all the nodes another."""
    votes = np.cumsum([voter.n_labelled for voter in voters]) / n_objects
    ends = np.searchsorted(votes, np.floor(_FIRST_VOTES * 1.5 ** np.arange(24))) + 1
    apart = (ends < len(voters)) & (abs(ends - n_surveyed) > n_surveyed / 6)
    return sorted({*ends[apart].tolist(), n_surveyed, len(voters)})


def _open_after(ends: Sequence[int], is_clear: Array, first: int) -> dict[int, float]:
    """The ends that are worth a wave, from number `first` on, with the share of the objects left open at each.

    `is_clear[i]` marks the objects with lead enough at `ends[i]`. Beyond those, their number falls as it last did.
    """
    is_open, shares = np.ones(is_clear.shape[1], bool), {}
    for position in range(first, len(is_clear)):
        left = is_open & ~is_clear[position]
        if left.sum() <= (1 - _WORTH_A_WAVE) * is_open.sum() or position == len(is_clear) - 1:
            is_open, shares[ends[position]] = left, float(left.mean())
    before, now = (1 + np.count_nonzero(~row) for row in is_clear[[max(len(is_clear) - 2, 0), -1]])
    share = max(float(is_open.mean()), 1 / len(is_open))
    for step, end in enumerate(ends[len(is_clear) :], 1):
        # Each wave is longer than the last.
        share *= min(now / before, 1) ** (1.5**step) if now > 1 else 0.1
        shares[end] = share
    return shares


def _is_cheaper(
    job: Job, panel: Rehearsal, open_after: dict[int, float], n_clusters: int, stray_share: float, is_scored: bool
) -> bool:
    """Whether waves save bits on a usual tree, without giving its top node more to carry."""
    n_nodes, n_surveyed, surveyed = len(job.voters), len(panel.voters), len(panel.objects) / job.n_objects
    sizes, in_order = usual_sizes(n_nodes), np.argsort(panel.objects[:2_000])
    depth = sizes.sum() / n_nodes
    bits = float(np.mean([label_bits(labels[in_order]) for labels in panel.labels[:8]]))
    solution_bits, round_bits = surveyed * math.log2(n_clusters), ROUND_BITS / job.n_objects

    up_bits = down_bits = top_bits = 0.0
    start, share = 0, 1.0
    for end, next_share in open_after.items():
        if start >= n_surveyed and share <= NEGLIGIBLE:
            break
        n_links = (1 - (1 - sizes / n_nodes) ** (end - start)).sum()
        asked_bits = mask_bits(share) + round_bits + (solution_bits + round_bits) * (end > n_surveyed)
        up_bits += share * (end - start) * bits * (1 - surveyed * (end <= n_surveyed))
        down_bits, top_bits = down_bits + asked_bits * n_links, top_bits + asked_bits
        start, share = end, next_share

    votes_per_node = sum(voter.n_labelled for voter in job.voters) / (n_nodes * job.n_objects)
    by_link = np.minimum(sizes * bits, sum_bits(sizes * votes_per_node, n_clusters, stray_share, is_scored))
    summed = by_link.sum() + n_nodes * (solution_bits + 2 * round_bits)
    gathered = (n_nodes - n_surveyed * surveyed) * depth * bits + n_nodes * round_bits
    top_node_bits = by_link[: USUAL_CHILDREN + 1].sum() + (USUAL_CHILDREN + 1) * solution_bits
    return bool(
        up_bits * depth + down_bits < _SAVING * min(summed, gathered) and 2 * (up_bits + top_bits) <= top_node_bits
    )
