"""One attempt from roll call to outcome: the steps that every method shares."""

import time
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from difflib import get_close_matches

import msgspec
import numpy as np

from treevote.ensemble.certificates.certificate import certify
from treevote.ensemble.clustering import Array, Clustering, rename
from treevote.ensemble.distances.metrics import metric_named
from treevote.ensemble.holdings import Ensemble, Holding
from treevote.ensemble.voting.tally import SparseTally
from treevote.ensemble.windows import window_numbers
from treevote.errors import InputError, Option
from treevote.limits import MAX_CLUSTERS, check_size
from treevote.phrases import listed
from treevote.protocol.gather import GatherToCertify, gather
from treevote.protocol.job import Evidence, Job, Options, Verdict
from treevote.protocol.methods import METHODS
from treevote.protocol.methods.median import Median
from treevote.protocol.methods.stretches import with_stretches
from treevote.protocol.methods.taught import Examples, taught
from treevote.protocol.methods.vote.daily_cycle import most_recurring
from treevote.protocol.methods.vote.views import vote_on_views
from treevote.protocol.outcome import NodeScore, Outcome
from treevote.protocol.query import NodeContext
from treevote.protocol.steps.coverage import count_voters
from treevote.protocol.steps.examine import examined
from treevote.protocol.steps.holding_up import hold_up
from treevote.protocol.steps.learn import leave_models
from treevote.protocol.steps.notes import about_duplicates, about_odd_nodes
from treevote.protocol.steps.numbering import about_changes, earlier_numbers, number_clusters
from treevote.protocol.steps.roll_call import call_roll
from treevote.protocol.steps.score import Deliver, score_nodes
from treevote.protocol.tree import Tree, run_in_process
from treevote.views.model import Model


def check_options(options: Options, names: Collection[str] | None = None) -> None:
    """Refuse options that no run could use, and weights for any node that is not among `names`."""
    if options.method not in METHODS:
        raise InputError(f"There is no method {options.method!r}. The methods are {listed(list(METHODS), 20)}.")
    metric_named(options.metric)
    if options.examples is not None and options.method != "vote":
        raise InputError("Only {method} learns from examples.", method=Option("method", "vote"))
    if options.k is not None and not 1 <= options.k <= MAX_CLUSTERS:
        raise InputError(f"k must be from 1 to {MAX_CLUSTERS:,}, not {options.k}.")
    if not -(2**63) <= options.seed < 2**63:
        raise InputError("The seed must fit in 64 bits.")
    if not 0 < options.eta < 1:
        raise InputError(f"eta is a chance of failure, so it must be above 0 and below 1, not {options.eta}.")
    if options.dimensions is not None and not 1 <= options.dimensions <= 100_000:
        raise InputError(f"The number of dimensions must be from 1 to 100,000, not {options.dimensions}.")
    known = None if names is None else set(names)
    for name, weight in (options.weights or {}).items():
        if not 0 <= weight <= 1e15:
            raise InputError(f"The weight of {name} is {weight}. A weight must be a number from 0 to 1e15.")
        if known is not None and name not in known:
            near = get_close_matches(name, known, 1)
            hint = f"Did you mean {near[0]!r}?" if near else f"The nodes are {listed(sorted(known))}."
            raise InputError(f"There is a weight for {name!r}, but no node has that name. {hint}")


async def run(tree: Tree, options: Options) -> Outcome:
    check_options(options)
    roll = await call_roll(tree, options)
    job, labelled = roll.job, roll.labelled
    tree = replace(tree, voters=[voter.index for voter in job.voters])
    if options.period is not None and roll.ids is not None:
        job = replace(job, numbers=window_numbers(roll.ids, options.period.window_ms)[labelled])
    earlier, first_free, names = None, 0, {}
    if options.align_to is not None:
        earlier = earlier_numbers(options.align_to, roll.ids, len(labelled))[labelled]
        first_free = max(int(options.align_to.clusters.max(initial=-1)) + 1, options.align_to.first_free)
        names = options.align_to.names

    examples = Examples.of(options, roll.ids, labelled)
    verdict = await (_untaught(tree, job) if examples is None else taught(tree, job, examples, _untaught))
    verdict = await examined(tree, job, verdict)

    numbers = number_clusters(verdict.labels, earlier, first_free)
    if examples is not None:
        numbers, names = examples.in_numbering(numbers, options.align_to, first_free)
    in_order = sorted(numbers, key=numbers.__getitem__)
    clusters = [numbers[label] for label in in_order]
    renaming = np.zeros(verdict.tally.n_clusters + 1, np.int64)
    renaming[in_order] = np.arange(1, len(in_order) + 1)
    consensus = Clustering(rename(verdict.labels, renaming), len(in_order))

    nodes, objective = await score_nodes(tree, job, consensus)
    certificate = None
    if options.certify:
        weights = None if options.weights is None else [options.weights.get(voter.name, 1.0) for voter in job.voters]
        cuts = verdict.cuts if isinstance(verdict, Median) and weights in (None, list(job.weights)) else None
        clusterings = await gather(tree, job, query=GatherToCertify)
        certificate = certify(clusterings, consensus, options.metric, weights, cuts=cuts)
    means, traits = await leave_models(tree, job, consensus, clusters)
    rule, held_out, about_time = await hold_up(tree, job, consensus, clusters, examples.is_held if examples else None)
    voters = None if options.period is None else _among_all(await count_voters(tree, job), labelled, 0)
    if options.deliver:
        await tree.ask(Deliver(np.array(clusters), None if labelled.all() else labelled.view(np.uint8)))

    columns = [label - 1 for label in in_order]
    shares = verdict.pair_shares
    odd = about_odd_nodes([node.name for node in nodes if node.odd])
    numbered = np.array([-1, *clusters], np.int32)[consensus.labels]
    changes = [] if earlier is None else about_changes(numbered, earlier, names)
    return Outcome(
        options=msgspec.structs.replace(options, align_to=None, examples=None),
        ids=roll.ids,
        labels=_among_all(numbered, labelled, -1),
        clusters=clusters,
        columns=columns,
        tally=msgspec.structs.replace(verdict.tally, lengths=_among_all(verdict.tally.lengths, labelled, 0)),
        nodes=nodes,
        excluded=roll.excluded,
        objective=objective,
        evidence=_anchored(verdict.evidence, len(clusters), nodes, job),
        notes=[*roll.notes, *verdict.notes, *about_time, *changes, *odd, *about_duplicates(job.voters)],
        certificate=certificate,
        names={number: names[number] for number in clusters if number in names},
        usual_votes=_usual_votes(verdict.tally, job) if verdict.usual_votes is None else verdict.usual_votes,
        voters=voters,
        other_levels=list(verdict.other_levels),
        pair_shares=None if shares is None else shares[np.ix_(columns, columns)].round(4).tolist(),
        structure=verdict.structure,
        means=means,
        rule=rule,
        held_out=held_out,
        traits=traits,
    )


def run_ensemble(ensemble: Ensemble, options: Options, on_round: Callable[[str], None] | None = None) -> Outcome:
    """A run with every node in this process."""
    return run_holdings(ensemble.holdings(), options, on_round)[0]


def run_holdings(
    holdings: Mapping[str, Holding], options: Options, on_round: Callable[[str], None] | None = None
) -> tuple[Outcome, dict[str, Model]]:
    """A run with every node in this process, and the models that it left, by the node's name."""
    started = time.perf_counter()
    check_size(max(each.clustering.n_objects for each in holdings.values()), len(holdings))
    check_options(options, holdings)
    contexts = [NodeContext(index, holding) for index, holding in enumerate(holdings.values())]
    work = run(Tree(list(holdings)), msgspec.structs.replace(options, exact=True))
    outcome = run_in_process(work, contexts, on_round)
    models = {name: context.model for name, context in zip(holdings, contexts, strict=True) if context.model}
    return msgspec.structs.replace(outcome, seconds=time.perf_counter() - started), models


async def _untaught(tree: Tree, job: Job) -> Verdict:
    if job.options.method != "vote" or not any(voter.other_counts for voter in job.voters):
        return await _unanimous(tree, job) or await METHODS[job.options.method](tree, job)
    voted = await _unanimous(tree, job) or await vote_on_views(tree, job)
    return await with_stretches(tree, job, await most_recurring(tree, job, voted))


async def _unanimous(tree: Tree, job: Job) -> Verdict | None:
    """The one clustering that every voter holds, if there is one and no other k is asked for."""
    first, last = job.voters[0], job.voters[-1]
    if first.digests != last.digests or job.options.k not in (None, first.n_clusters):
        return None
    (held,) = await gather(tree, job, [min(job.voters, key=lambda voter: voter.index)])
    return Verdict(held.labels, SparseTally.undisputed(held))


def _anchored(evidence: Sequence[Evidence], k: int, nodes: Sequence[NodeScore], job: Job) -> list[Evidence]:
    """The evidence with the result's own figure at `k`. The solver saw a sample, so only its differences are kept."""
    weights = {voter.name: voter.weight for voter in job.voters}
    scored = [(node.agreement, weights[node.name]) for node in nodes if node.agreement is not None]
    sampled = next((each.agreement for each in evidence if each.k == k), None)
    # Nodes with several clusterings are weighed by another measure than the agreement of their first.
    if sampled is None or not scored or len(job.voters) == 1 or any(voter.other_counts for voter in job.voters):
        return list(evidence)
    own = float(np.average([agreement for agreement, _ in scored], weights=[weight for _, weight in scored]))
    return [Evidence(each.k, min(max(own + (each.agreement - sampled), 0.0), 1.0)) for each in evidence]


def _usual_votes(tally: SparseTally, job: Job) -> int:
    """The median of the objects' votes, each counted as often as it has votes. 0 where no label is missing."""
    if all(voter.n_labelled == job.n_objects for voter in job.voters):
        return 0
    totals = np.sort(np.concatenate([part.per_object(np.add, part.votes) for _, part in tally.parts()]))
    return int(totals[np.searchsorted(np.cumsum(totals), totals.sum() / 2)])


def _among_all(values: Array, labelled: Array, otherwise: int) -> Array:
    if len(values) == len(labelled):
        return values
    spread = np.full(len(labelled), otherwise, values.dtype)
    spread[labelled] = values
    return spread
