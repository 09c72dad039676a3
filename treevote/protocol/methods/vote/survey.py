"""The survey: a seeded panel of nodes sends its labels for a seeded sample of objects."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import msgspec
import numpy as np

from treevote.ensemble.clustering import Array
from treevote.ensemble.randomness import sample
from treevote.ensemble.solver.sample import LabelSample
from treevote.limits import check_memory
from treevote.protocol.gather import Objects, poll
from treevote.protocol.job import Job, Voter
from treevote.protocol.tree import Tree

PANEL_VOTES = 32  # per object
_SAMPLE_LABELS = 64_000
_OBJECTS_PER_CLUSTER = 200
_OBJECTS_PER_NODE_CLUSTER = 40
# Limits on the coordinator's work: the cells of the panel's tables, and its labels.
_TABLE_CELLS = 20_000_000
_PANEL_LABELS = 20_000_000
_MIN_PANEL_VOTES = 5


@dataclass(frozen=True)
class Survey:
    """What is known so far: `labels[i]` are those of `voters[i]` for `objects`. No label is asked for twice."""

    job: Job
    voters: Sequence[Voter]
    objects: Objects
    labels: Array

    @cached_property
    def everyone(self) -> LabelSample:
        n_clusters = np.array([voter.n_clusters for voter in self.voters])
        return LabelSample(self.labels, n_clusters, np.array([voter.weight for voter in self.voters]))

    @cached_property
    def panel(self) -> LabelSample:
        return self.everyone.without_unrelated()

    @cached_property
    def panel_voters(self) -> list[Voter]:
        return list(compress(self.voters, self.everyone.is_heeded))

    @property
    def n_related(self) -> int:
        return 0 if self.panel.node_similarity.is_chance() else self.panel.n_nodes

    @property
    def has_all_nodes(self) -> bool:
        return len(self.voters) == len(in_panel_order(self.job))

    @property
    def has_all_objects(self) -> bool:
        return self.objects.stop == self.job.n_objects

    async def widened(self, tree: Tree, voters: Sequence[Voter], n_objects: int) -> "Survey":
        """With these nodes, who begin with the present ones, and a sample of `n_objects` that has no extra ones."""
        old = self.objects
        objects = Objects(old.seed, 0, min(max(n_objects, old.stop), self.job.n_objects), old.extra[:0])
        check_memory(40 * len(objects) * _votes(voters, self.job) + 6 * len(objects) * len(voters), "This survey")
        more = await poll(tree, self.job, self.voters, msgspec.structs.replace(objects, start=old.stop))
        newcomers = await poll(tree, self.job, voters[len(self.voters) :], objects)
        return Survey(self.job, voters, objects, np.vstack([np.hstack([self.labels[:, : old.stop], more]), newcomers]))

    async def with_objects(self, tree: Tree, extra: Array) -> "Survey":
        extra = extra.astype(np.uint32)
        more = await poll(tree, self.job, self.voters, Objects(self.objects.seed, 0, 0, extra))
        objects = msgspec.structs.replace(self.objects, extra=np.concatenate([self.objects.extra, extra]))
        return replace(self, objects=objects, labels=np.hstack([self.labels, more]))


def blank_survey(job: Job) -> Survey:
    return Survey(job, [], Objects(job.options.seed, 0, 0, np.zeros(0, np.uint32)), np.zeros((0, 0), np.uint8))


def choose_panel(job: Job, k: int, n_votes: int) -> list[Voter]:
    """The first nodes in seeded order that give an object `n_votes` on average, or fewer if their tables are large."""
    voters = in_panel_order(job)
    votes = np.cumsum([voter.n_labelled for voter in voters]) / job.n_objects
    cells = np.cumsum([voter.n_clusters for voter in voters]) * max(k, job.median_clusters)
    is_full = (votes >= n_votes) | ((cells > _TABLE_CELLS) & (votes >= _MIN_PANEL_VOTES))
    return voters[: int(is_full.argmax()) + 1] if is_full.any() else voters


def sample_size(job: Job, voters: Sequence[Voter], k: int) -> int:
    """Enough objects for a typical node to fill its table; all of them if that is most."""
    wanted = max(
        _SAMPLE_LABELS // min(len(voters), PANEL_VOTES),
        _OBJECTS_PER_CLUSTER * k,
        _OBJECTS_PER_NODE_CLUSTER * job.median_clusters,
    )
    wanted = int(wanted * job.n_objects / np.median([voter.n_labelled for voter in voters]))
    wanted = min(wanted, _PANEL_LABELS // _votes(voters, job))
    return job.n_objects if 2 * wanted > job.n_objects else wanted


def _votes(voters: Sequence[Voter], job: Job) -> int:
    return -(-sum(voter.n_labelled for voter in voters) // job.n_objects)


def in_panel_order(job: Job) -> list[Voter]:
    """A seeded order in which heavier nodes tend to come first. A node that lumps all objects says nothing."""
    voters = [voter for voter in job.voters if voter.n_clusters > 1 or voter.n_labelled < job.n_objects]
    voters = voters or list(job.voters)
    lots = (sample(job.options.seed, "panel", len(voters), len(voters)) + 1) / [voter.weight for voter in voters]
    return [voters[rank] for rank in np.argsort(lots, kind="stable")]
