"""How well a run's states hold on days that the models did not see, and the rule for live windows that this gives."""

from collections.abc import Iterator
from itertools import product

import msgspec
import numpy as np

from treevote.ensemble.clustering import Clustering
from treevote.ensemble.windows import window_id
from treevote.numerics.arrays import Array, evenly
from treevote.protocol.job import Job
from treevote.protocol.methods.vote.run_off import rate_all
from treevote.protocol.tree import Tree
from treevote.views.classifier import losses
from treevote.views.decision import COSTS_PER_NAT, Rule
from treevote.views.sequence import by_hour, by_hour_on_other_days, days_of, hours_of, visits

# The nodes rate about this many cells, in stretches of this many windows.
_CELLS, _STRETCH = 4_000, 48
_FACTORS = (1, 0.7, 0.5, 0.35, 0.25, 0.18, 0.12, 0.08, 0.05)
# What it costs in nats to heed a source in full, so that two which tell the same share the weight.
_RIDGE = 0.02
# A state does not recur if one visit holds this share of it, and is no more than this share of the run.
_ONE_VISIT, _WHOLE_RUN = 0.9, 0.8


async def hold_up(
    tree: Tree, job: Job, consensus: Clustering, clusters: list[int], is_example: Array | None
) -> tuple[Rule | None, float | None, list[str]]:
    """The rule made as sure as it proves to be, the share of windows that get their state again, and notes.

    The nodes have just learnt `consensus`. Examples are the truth, so where they are enough, only they are judged.
    """
    if not (learners := [voter for voter in job.voters if voter.has_view]):
        return None, None, []
    k, codes, weights = (
        len(clusters),
        consensus.labels.astype(np.intp) - 1,
        {each.name: each.weight for each in learners},
    )
    rule = Rule.of(clusters, weights, job.options.min_nodes, job.numbers, np.array(clusters)[codes])
    if job.numbers is None or job.options.period is None or not rule.moves:
        return rule, None, []
    window_ms, judged = job.options.period.window_ms, np.arange(job.n_objects)
    if is_example is not None and np.count_nonzero(np.bincount(codes[is_example]) >= _STRETCH) > 1:
        judged = judged[is_example]
    stretches = np.arange(len(judged)) // _STRETCH
    judged = judged[np.isin(stretches, evenly(np.unique(stretches), max(_CELLS // (k * _STRETCH), 8)))]
    nats = await rate_all(tree, job, judged, k, [voter.index for voter in learners])
    numbers, truth, days = job.numbers[judged], codes[judged], days_of(job.numbers, window_ms)

    share = 0.0
    if days is not None:
        hours, rarity = hours_of(job.numbers, window_ms), -np.log(np.bincount(truth, minlength=k) + 1)
        clock = by_hour_on_other_days(hours, codes, k, days)[judged]
        own, hourly = min(
            product(_FACTORS, (0, *_FACTORS)),
            key=lambda each: (
                losses(each[0] * nats + each[1] * clock + rarity, truth).mean() + _RIDGE * np.dot(each, each)
            ),
        )
        share = hourly / own
        nats = nats + share * clock

    def loss(trust: float) -> float:
        return -np.log(rule.beliefs(trust * nats, numbers)[np.arange(len(truth)), truth] + 1e-3).mean().round(3)

    trust = min(_FACTORS, key=loss)
    usual = (
        np.rint(COSTS_PER_NAT * trust * share * by_hour(hours, codes, k, days)).astype(int).tolist()
        if share and days is not None
        else []
    )
    rule = msgspec.structs.replace(rule, trust=trust, window_ms=window_ms, hours=usual)
    once = {} if days is None else dict(_calendar_states(rule, job.numbers, codes))
    is_held = (rule.beliefs(trust * nats, numbers).argmax(axis=1) == truth) & ~np.isin(truth, list(once))
    return rule, round(float(is_held.mean()), 3), list(once.values())


def _calendar_states(rule: Rule, numbers: Array, codes: Array) -> Iterator[tuple[int, str]]:
    """Each state that is only a stretch of the calendar, and a note on it."""
    for code, cluster in enumerate(rule.clusters):
        own = numbers[codes == code]
        longest = max(visits(own, gap=max(3_600_000 // rule.window_ms, 3)), key=len)
        if _ONE_VISIT * len(own) <= len(longest) <= _WHOLE_RUN * len(numbers):
            since, until = (window_id(int(each), rule.window_ms) for each in (longest[0], longest[-1] + 1))
            yield (
                code,
                f"State {cluster} is one stretch of the calendar, from {since} to {until}, and does not recur. "
                "It may be a single event or a sensor's drift.",
            )
