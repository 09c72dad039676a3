"""How well a run's states hold on days that the models did not see, and the rule for live windows that this gives."""

from itertools import product

import numpy as np
from msgspec.structs import replace

from treevote.ensemble.clustering import Clustering
from treevote.ensemble.windows import window_id
from treevote.numerics.arrays import Array, evenly
from treevote.protocol.job import Job
from treevote.protocol.methods.vote.run_off import rate_all
from treevote.protocol.tree import Tree
from treevote.views.classifier import losses
from treevote.views.decision import COSTS_PER_NAT, Rule
from treevote.views.sequence import by_hour, by_hour_on_other_days, days_of, hours_of, visits

# The nodes rate about this many cells, or this many of examples, in stretches of this many windows.
_CELLS, _TAUGHT_CELLS, _STRETCH = 2_000, 16_000, 48
_FACTORS = (1, 0.7, 0.5, 0.35, 0.25, 0.18, 0.12, 0.08, 0.05)
_SHARPNESSES = (1, 1.2, 1.4, 0.85, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2)
# States that the nodes found for themselves flatter them, so those earn at most this trust.
_SELF_TRUST = 0.5
# What it costs in nats to heed a source in full, so that two which tell the same share the weight.
_RIDGE = 0.02
# Evidence is clear if under this share of the windows had as much against their true state, and it is this many nats.
_MISLEADING, _LEAST_CLEAR = 0.01, 4.0
# A state does not recur if one visit holds this share of it, and spans no more than this share of the run.
_ONE_VISIT, _WHOLE_RUN = 0.9, 0.8


async def hold_up(
    tree: Tree, job: Job, consensus: Clustering, clusters: list[int], is_example: Array | None
) -> tuple[Rule | None, float | None, list[str]]:
    """The rule made as sure as it proves to be, the share of windows that get their state again, and notes.

    The nodes have just learnt `consensus`. Examples are the truth, so where they are enough, only they are judged.
    """
    if not (learners := [voter for voter in job.voters if voter.has_view]):
        return None, None, []
    k, codes = len(clusters), consensus.labels.astype(np.intp) - 1
    weights = {voter.name: voter.weight for voter in learners}
    rule = Rule.of(clusters, weights, job.options.min_nodes, job.numbers, np.array(clusters)[codes])
    if job.numbers is None or job.options.period is None or len(rule.moves) < 2:
        return rule, None, []
    rule = replace(rule, window_ms=job.options.period.window_ms)
    judged, most_trust, n_cells = np.arange(job.n_objects), _SELF_TRUST, _CELLS
    if is_example is not None and np.count_nonzero(np.bincount(codes[is_example]) >= _STRETCH) > 1:
        judged, most_trust, n_cells = judged[is_example], 1, _TAUGHT_CELLS
    stretches = np.arange(len(judged)) // _STRETCH
    judged = judged[np.isin(stretches, evenly(np.unique(stretches), max(n_cells // (k * _STRETCH), 8)))]
    nats = await rate_all(tree, job, judged, k, [voter.index for voter in learners])

    truth, usual, once = codes[judged], None, {}
    if (days := days_of(job.numbers, rule.window_ms)) is not None:
        hours, once = hours_of(job.numbers, rule.window_ms), _calendar_states(rule, job.numbers, codes)
        clock = by_hour_on_other_days(hours, codes, k, days)[judged]
        if share := _share_of_clock(nats, clock, truth):
            nats, usual = nats + share * clock, share * by_hour(hours, codes, k, days)
    rule, beliefs = _calibrated(rule, nats, job.numbers[judged], truth, most_trust)
    if usual is not None:
        rule = replace(rule, hours=np.rint(COSTS_PER_NAT * usual).astype(int).tolist())
    is_held = (beliefs.argmax(axis=1) == truth) & ~np.isin(truth, list(once))
    return rule, round(float(is_held.mean()), 3), list(once.values())


def _share_of_clock(nats: Array, clock: Array, truth: Array) -> float:
    """How much the time of day should weigh beside the nodes."""
    rarity = -np.log(np.bincount(truth, minlength=nats.shape[1]) + 1)

    def loss(factors: tuple[float, float]) -> float:
        return losses(factors[0] * nats + factors[1] * clock + rarity, truth).mean() + _RIDGE * np.dot(factors, factors)

    own, hourly = min(product(_FACTORS, (0, *_FACTORS)), key=loss)
    return hourly / own


def _calibrated(rule: Rule, nats: Array, numbers: Array, truth: Array, most_trust: float) -> tuple[Rule, Array]:
    """The rule with the `trust` and `sharpness` that forecast the truth best, and its beliefs."""
    against = nats[np.arange(len(truth)), truth] - nats.min(axis=1)
    rule = replace(rule, clear=max(round(float(np.quantile(against, 1 - _MISLEADING)), 2), _LEAST_CLEAR))
    beliefs = {trust: replace(rule, trust=trust).beliefs(nats, numbers) for trust in _FACTORS if trust <= most_trust}

    def loss(factors: tuple[float, float]) -> float:
        chances = np.exp(-losses(-factors[1] * np.log(beliefs[factors[0]]), truth))
        return -np.log(chances + 1e-3).mean().round(3)

    trust, sharpness = min(product(beliefs, _SHARPNESSES), key=loss)
    return replace(rule, trust=trust, sharpness=sharpness), beliefs[trust]


def _calendar_states(rule: Rule, numbers: Array, codes: Array) -> dict[int, str]:
    """A note on each state that is only a stretch of the calendar, by its code."""
    notes = {}
    for code, cluster in enumerate(rule.clusters):
        own = numbers[codes == code]
        longest = max(visits(own, gap=max(3_600_000 // rule.window_ms, 3)), key=len)
        n_spanned = np.count_nonzero((longest[0] <= numbers) & (numbers <= longest[-1]))
        if len(longest) >= _ONE_VISIT * len(own) and n_spanned <= _WHOLE_RUN * len(numbers):
            since, until = (window_id(int(each), rule.window_ms) for each in (longest[0], longest[-1] + 1))
            notes[code] = (
                f"State {cluster} is one stretch of the calendar, from {since} to {until}, and does not recur. "
                "It may be a single event or a sensor's drift."
            )
    return notes
