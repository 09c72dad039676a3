"""What an operator asks a coordinator for, and is told about it."""

from typing import Literal

import msgspec

from treevote.coordinator.roster import Member
from treevote.coordinator.store.store import RunRecord
from treevote.coordinator.topology.plan import Topology
from treevote.protocol.job import Options


class RunRequest(msgspec.Struct, frozen=True, eq=False):
    options: Options
    topology: Topology
    wait_for: int = 0  # nodes to be in touch before the run takes its turn
    min_nodes: int | None = None  # by default, a majority of the enrolled nodes that have data
    timeout_s: float | None = None  # for all of it: waiting, queueing and running


class NodeStatus(msgspec.Struct, frozen=True):
    name: str
    state: Literal["ready", "starting", "abstaining", "offline"]
    data: str  # a few words on its data, or on why it abstains
    address: str
    last_contact_s: float
    parent: str | None  # None for the top node, and for one that is not in the tree
    problem: str | None


class Status(msgspec.Struct, frozen=True):
    address: str
    nodes: list[NodeStatus]
    tree: list[str]  # in preorder: the latest run's, or the default one if the nodes in touch have changed since
    n_waiting: int  # runs that were asked for and have not begun
    runs: list[RunRecord]  # the latest few, newest first


def describe(member: Member, parent: str | None) -> NodeStatus:
    data = member.data
    return NodeStatus(
        member.name,
        "offline" if not member.link else "starting" if not data else "ready" if data.can_vote else "abstaining",
        data.words if data else "",
        str(member.address),
        round(member.quiet_s, 1),
        parent,
        member.problem or None,
    )
