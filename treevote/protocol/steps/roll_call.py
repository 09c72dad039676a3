"""How a run opens: who votes, with what weight, on which objects."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import msgspec
import numpy as np

from treevote.ensemble.clustering import DIGEST_BYTES, Array
from treevote.ensemble.ids import Ids
from treevote.ensemble.respelling import check_spelling
from treevote.ensemble.weights import check_unlisted
from treevote.ensemble.windows import Windows, window_ids, window_numbers
from treevote.errors import BadMessageError, InputError, RunError
from treevote.limits import MAX_CLUSTERS, MAX_OBJECTS, MAX_WEIGHT, check_size
from treevote.phrases import listed
from treevote.protocol.job import Job, Options, Voter
from treevote.protocol.outcome import Exclusion
from treevote.protocol.query import NodeContext, Order, PerNode, Query
from treevote.protocol.steps.coverage import find_labelled
from treevote.protocol.tree import Tree
from treevote.views.holding import MAX_CLUSTERINGS, ViewHolding

NO_WEIGHT = "its weight is zero, or rounds to zero"
_MAX_REASON_CHARS = 1_000
_LISTED_REASONS = 10


class Entry(msgspec.Struct, frozen=True, array_like=True, omit_defaults=True):
    digest: bytes
    n_objects: int
    n_clusters: int
    n_labelled: int
    ids_digest: bytes  # empty without ids
    ids_bytes: int
    other_counts: list[int] | None = None  # with measurements, the clusters in each further clustering
    others_digest: bytes = b""


class RollCall(PerNode[Entry | str]):
    """Each node says what it holds, or why it holds nothing."""

    window_ms: int | None = None
    phase = "roll call"
    reply_type = dict[int, Entry | str]

    def value(self, context: NodeContext) -> Entry | str:
        if context.holding is None:
            return context.reason[:_MAX_REASON_CHARS]
        own, ids = context.clustering, context.holding.ids
        if self.window_ms is not None and not _are_windows(ids, self.window_ms):
            return "its objects are not windows of this length: give it a log with --features"
        about_ids = (b"", 0) if ids is None else (ids.digest, len(ids.text))
        entry = Entry(own.digest, own.n_objects, own.n_clusters, own.n_labelled, *about_ids)
        if not isinstance(held := context.held, ViewHolding):
            return entry
        counts = [each.n_clusters for each in held.others]
        return msgspec.structs.replace(entry, other_counts=counts, others_digest=held.others_digest)

    def is_valid_value(self, value: Entry | str) -> bool:
        if isinstance(value, str):
            return len(value) <= _MAX_REASON_CHARS
        return (
            len(value.digest) == DIGEST_BYTES
            and {len(value.ids_digest), len(value.others_digest)} <= {0, DIGEST_BYTES}
            and 0 <= value.n_clusters <= value.n_labelled <= value.n_objects <= MAX_OBJECTS
            and min(value.n_labelled, 1) <= value.n_clusters <= MAX_CLUSTERS
            and 0 <= value.ids_bytes <= 1024 * value.n_objects
            and len(value.other_counts or ()) < MAX_CLUSTERINGS
            and all(1 <= count <= MAX_CLUSTERS for count in value.other_counts or ())
        )


class UniteIds(Query[Ids]):
    """The union of the nodes' ids, which take `least_bytes` to `most_bytes` if all are asked."""

    least_bytes: int
    most_bytes: int
    phase = "ids"
    reply_type = Ids

    def answer(self, context: NodeContext) -> Ids:
        return _ids_of(context)

    def merge(self, replies: Sequence[Ids]) -> Ids:
        return replies[0] if len(replies) == 1 else Ids.union(replies)

    def is_valid(self, reply: Ids, nodes: Sequence[int]) -> bool:
        return reply.is_well_formed() and len(reply.text) >= self.least_bytes

    def max_cells(self, n_nodes: int) -> int:
        return self.most_bytes


class AdoptIds(Order):
    """Spread your labels over these ids, which include all of yours."""

    ids: Ids
    phase = "ids"

    def answer(self, context: NodeContext) -> None:
        positions = _ids_of(context).positions_in(self.ids)
        context.holding = context.held.spread(positions, self.ids)


class UniteWindows(Query[Windows]):
    """The union of the nodes' windows, of which they hold `least` to `most` if all are asked."""

    window_ms: int
    least: int
    most: int
    phase = "ids"
    reply_type = Windows

    def answer(self, context: NodeContext) -> Windows:
        return Windows.of(window_numbers(_ids_of(context), self.window_ms))

    def merge(self, replies: Sequence[Windows]) -> Windows:
        return replies[0] if len(replies) == 1 else Windows.union(replies)

    def is_valid(self, reply: Windows, nodes: Sequence[int]) -> bool:
        return reply.is_well_formed(self.window_ms) and self.least <= len(reply) <= self.most

    def max_cells(self, n_nodes: int) -> int:
        return 2 * self.most


class AdoptWindows(Order):
    """Spread your labels over these windows, which include all of yours."""

    window_ms: int
    windows: Windows
    phase = "ids"

    def answer(self, context: NodeContext) -> None:
        if not self.windows.is_well_formed(self.window_ms):
            raise BadMessageError("it sent a malformed set of windows")
        AdoptIds(window_ids(self.windows.numbers(), self.window_ms)).answer(context)


class KeepObjects(Order):
    """Set aside the objects where `labelled` is 0, so that no method need think of them."""

    labelled: Array
    phase = "roll call"

    def answer(self, context: NodeContext) -> None:
        context.kept = context.held.only(self.labelled != 0)


class Weigh(Order):
    weights: dict[int, int]
    phase = "roll call"

    def answer(self, context: NodeContext) -> None:
        context.weight = self.weights[context.index]

    def narrowed(self, subtree: range) -> Self:
        return type(self)({index: weight for index, weight in self.weights.items() if index in subtree})


@dataclass(frozen=True)
class Roll:
    job: Job
    ids: Ids | None
    labelled: Array  # for every object, whether it is among those of the job
    excluded: list[Exclusion]
    notes: list[str]


async def call_roll(tree: Tree, options: Options) -> Roll:
    window_ms = None if options.period is None else options.period.window_ms
    replies = await tree.ask(RollCall(window_ms))
    reasons = {index: reply for index, reply in replies.items() if isinstance(reply, str)}
    entries = {index: reply for index, reply in replies.items() if isinstance(reply, Entry)}
    reasons |= {index: "labels no object" for index, entry in entries.items() if entry.n_labelled == 0}
    able = [index for index in entries if index not in reasons]
    if not able and len(entries) == len(replies):
        raise InputError("Every label is missing, so there is nothing to vote on.")
    unable = {tree.names[index]: reason for index, reason in reasons.items()}
    check_quorum(len(able), len(replies), options.min_nodes, unable)

    check_unlisted(options.weights or {}, [tree.names[index] for index in able])
    weights = integer_weights({index: (options.weights or {}).get(tree.names[index], 1.0) for index in able})
    reasons |= {index: NO_WEIGHT for index in able if weights[index] == 0}
    voting = [index for index in able if weights[index]]
    if heavy := {index: weights[index] for index in voting if weights[index] != 1}:
        await tree.ask(Weigh(heavy), to=heavy)

    ids, moved = await _agree_on_ids(tree, entries, window_ms)
    notes = [] if ids is None or window_ms else check_spelling(ids, max(entry.n_objects for entry in entries.values()))
    n_objects = entries[voting[0]].n_objects if ids is None else len(ids)
    check_size(n_objects, len(entries))
    sizes = {index: (entries[index].n_labelled, entries[index].n_clusters) for index in voting}
    labelled, alone = await find_labelled(tree, sizes, n_objects, ids, window_ms is not None)
    reasons |= dict.fromkeys(alone, "its windows are not those of the other nodes: check its clock and --timezone")
    voting = [index for index in voting if index not in reasons]
    unable |= {tree.names[index]: reasons[index] for index in alone}
    check_quorum(len(replies) - len(unable), len(replies), options.min_nodes, unable)
    if not labelled.all():
        await tree.ask(KeepObjects(labelled.view(np.uint8)), to=voting)
    if moved or not labelled.all():
        again = await tree.ask(RollCall(), to=voting)
        entries |= {index: reply for index, reply in again.items() if isinstance(reply, Entry)}

    voters = [
        Voter(
            index,
            tree.names[index],
            weights[index],
            entry.n_clusters,
            entry.n_labelled,
            entry.digest,
            entry.other_counts is not None,
            tuple(entry.other_counts or ()),
            entry.others_digest,
        )
        for index, entry in ((index, entries[index]) for index in voting)
    ]
    voters.sort(key=lambda voter: (voter.digests, voter.weight, voter.name))
    excluded = sorted((tree.names[index], reason) for index, reason in reasons.items())
    return Roll(
        Job(options, voters, int(labelled.sum())), ids, labelled, [Exclusion(*pair) for pair in excluded], notes
    )


def check_quorum(n_able: int, n_nodes: int, min_nodes: int, reasons: Mapping[str, str]) -> None:
    """Fail unless enough nodes can vote. One whose weight is zero can. `reasons` says, by name, why others cannot."""
    if n_able < (needed := max(min_nodes, 1)):
        why = [f"{name}: {reason.rstrip('.')}" for name, reason in sorted(reasons.items())]
        if len(why) > _LISTED_REASONS:
            why[_LISTED_REASONS:] = [f"and {len(why) - _LISTED_REASONS:,} more"]
        shortfall = f"{n_able} of the {n_nodes} nodes can vote, and the run needs {needed} (--min-nodes)"
        raise RunError(f"{shortfall}: {'; '.join(why)}." if why else f"{shortfall}.")


def integer_weights(weights: Mapping[int, float]) -> dict[int, int]:
    """The smallest integers in the proportions of `round(255 · w / max w)`."""
    heaviest = max(weights.values())
    if heaviest == 0:
        raise InputError("Every node that can vote has weight zero. Give at least one a positive weight.")
    scaled = {index: round(MAX_WEIGHT * (weight / heaviest)) for index, weight in weights.items()}
    divisor = math.gcd(*scaled.values())
    return {index: weight // divisor for index, weight in scaled.items()}


async def _agree_on_ids(tree: Tree, entries: Mapping[int, Entry], window_ms: int | None) -> tuple[Ids | None, bool]:
    """The ids of all objects, and whether any node had to adopt them. Each distinct set of ids travels once."""
    nameless = [tree.names[index] for index, entry in entries.items() if not entry.ids_digest]
    if len(nameless) == len(entries):
        lengths = {entry.n_objects: tree.names[index] for index, entry in entries.items()}
        if len(lengths) > 1:
            raise InputError(
                "The nodes have no ids and hold different numbers of objects "
                f"({listed([f'{name} has {length:,}' for length, name in lengths.items()])}). "
                "Give every node's data an id column."
            )
        return None, False
    if nameless:
        raise InputError(f"Some nodes have ids, but not {listed(nameless)}. Give every node's data an id column.")

    sources = {entries[index].ids_digest: index for index in sorted(entries, reverse=True)}.values()
    adopt: Order
    if window_ms is None:
        sizes_bytes = [entries[index].ids_bytes for index in sources]
        ids = await tree.ask(UniteIds(min(sizes_bytes), sum(sizes_bytes)), to=sources)
        adopt = AdoptIds(ids)
    else:
        counts = [entries[index].n_objects for index in sources]
        windows = await tree.ask(UniteWindows(window_ms, min(counts), sum(counts)), to=sources)
        ids, adopt = window_ids(windows.numbers(), window_ms), AdoptWindows(window_ms, windows)
    check_size(len(ids), len(entries))
    lacking = [index for index, entry in entries.items() if entry.n_objects != len(ids)]
    if lacking:
        await tree.ask(adopt, to=lacking)
    return ids, bool(lacking)


def _are_windows(ids: Ids | None, window_ms: int) -> bool:
    """Labels, too, may be about windows, if their ids are written as those of windows are."""
    if ids is None or ids.lengths != window_ids(np.zeros(1, int), window_ms).lengths:
        return False
    # NumPy would read a zone's offset with a warning.
    if not np.isin(ids.text, np.frombuffer(b"0123456789-T:.Z", np.uint8)).all():
        return False
    try:
        return window_ids(window_numbers(ids, window_ms), window_ms).digest == ids.digest
    except ValueError:
        return False


def _ids_of(context: NodeContext) -> Ids:
    if context.holding is None or context.holding.ids is None:
        raise RunError("a query about ids reached a node that has none")
    return context.holding.ids
