"""What an operator asks a coordinator for, and is told about it."""

from datetime import UTC, datetime
from enum import StrEnum
from typing import Literal

import msgspec

from treevote.coordinator.roster import Member
from treevote.coordinator.store.records import RunRecord
from treevote.coordinator.topology.plan import Topology
from treevote.protocol.job import Options
from treevote.protocol.timeline import Example, Window
from treevote.wire.messages import Data


class RunRequest(msgspec.Struct, frozen=True, eq=False):
    options: Options
    topology: Topology
    wait_for: int = 0  # nodes to be in touch before the run takes its turn
    min_nodes: int | None = None  # by default, a majority of the enrolled nodes, other than relays
    timeout_s: float | None = None  # for all of it: waiting, queueing and running
    live: bool = False  # go on labelling new windows with what the run learns
    examples: list[Example] = []  # for this run alone, beside those that are stored


class Cause(StrEnum):
    """Why a node casts no useful vote, or why windows get no state. The values are labels of a metric."""

    OFFLINE = "offline"
    NO_MODEL = "no_model"
    CLOCK = "clock"
    LOG = "log"  # the node says what is wrong with its log
    SILENT = "silent"  # it has had no reading in the latest windows
    UNFAMILIAR = "unfamiliar"  # it alone finds the latest windows unlike anything learnt
    TOO_FEW_VOTERS = "too_few_voters"
    COORDINATOR_CLOCK = "coordinator_clock"
    COORDINATOR_DISK = "coordinator_disk"


class Stall(msgspec.Struct, frozen=True):
    cause: Cause
    node: str | None  # None for the last three causes, which are the whole fleet's
    words: str  # whole sentences, with the node's name and the way out


class Why(msgspec.Struct, frozen=True):
    """How the nodes voted on one live window. Where it has no cluster, every node that chose one is `against`."""

    window: Window
    agreed: list[str]
    against: dict[str, int]  # with the cluster that each chose
    unfamiliar: list[str]
    absent: list[str]


class NodeStatus(msgspec.Struct, frozen=True):
    name: str
    state: Literal["ready", "starting", "abstaining", "relaying", "offline"]
    data: str  # a few words on its data, or on why it abstains
    address: str
    last_contact_s: float
    parent: str | None  # None for a top node, and for one that is not in the tree
    problem: str | None
    newest_row: datetime | None = None  # of a log
    clock_offset_s: float | None = None
    live_problem: str | None = None  # why it does not vote live
    can_be_parent: bool | None = None  # whether it accepts connections from the coordinator's side, if that is known
    gateway: str | None = None  # the node that it comes through


class LiveStatus(msgspec.Struct, frozen=True):
    run: int  # that the model was learnt in
    window_ms: int
    current: Window | None
    unfamiliar_share: float  # of the latest windows
    should_learn_again: bool
    earlier_run: int | None = None  # that was live before


class Status(msgspec.Struct, frozen=True):
    address: str
    nodes: list[NodeStatus]
    tree: list[str]  # in preorder: the latest run's, or the default one if the nodes in touch have changed since
    n_waiting: int  # runs that were asked for and have not begun
    runs: list[RunRecord]  # the latest few, newest first
    live: LiveStatus | None = None
    stalls: list[Stall] = []
    held_back: RunRecord | None = None  # the latest run that was meant to take over, if it did not. See its `error`


def describe(member: Member, parent: str | None, gateway: str | None, live_problem: str | None) -> NodeStatus:
    data, is_in_touch = member.data, member.is_answering
    return NodeStatus(
        member.name,
        _state(data) if is_in_touch else "offline",
        data.words if data else "",
        str(member.address),
        round(member.quiet_s, 1),
        parent,
        member.problem or None,
        newest_row=None if member.newest_ms is None else datetime.fromtimestamp(member.newest_ms / 1000, UTC),
        clock_offset_s=member.clock_offset_s,
        live_problem=live_problem or None,
        can_be_parent=member.is_open if is_in_touch else None,
        gateway=gateway if is_in_touch else None,
    )


def _state(data: Data | None) -> Literal["ready", "starting", "abstaining", "relaying"]:
    return "starting" if not data else "ready" if data.can_vote else "relaying" if data.is_relay else "abstaining"
