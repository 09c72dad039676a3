"""Every message on the wire, each a msgpack array of its fields. docs/protocol.md says who sends which, and when."""

from typing import Annotated, Literal

import msgspec

from treevote.errors import InputError
from treevote.limits import MAX_NODES
from treevote.progress import RunEvent
from treevote.protocol.job import SnapshotRequest
from treevote.wire.address import Address
from treevote.wire.keys import Key
from treevote.wire.limits import MAX_TEXT_CHARS

Text = Annotated[str, msgspec.Meta(max_length=MAX_TEXT_CHARS)]
NonNegative = Annotated[int, msgspec.Meta(ge=0)]
Index = Annotated[int, msgspec.Meta(ge=0, le=MAX_NODES)]
Session = Annotated[int, msgspec.Meta(ge=0, lt=2**32)]
Time = Annotated[int, msgspec.Meta(ge=-(2**45), le=2**48)]  # milliseconds or windows from the Unix epoch


def as_text(words: object) -> str:
    """What fits a `Text`. A file name that is not UTF-8 holds surrogates, which msgpack cannot carry."""
    return str(words).encode(errors="replace").decode()[:MAX_TEXT_CHARS]


def check_name(name: str) -> None:
    """Refuse a name under which no node could join."""
    if not name or as_text(name) != name:
        raise InputError(f"A node's name must be 1 to {MAX_TEXT_CHARS:,} characters of UTF-8, not {name[:40]!r}.")


class Record(msgspec.Struct, frozen=True, array_like=True, forbid_unknown_fields=True):
    pass


class Message(Record, frozen=True, tag=True):
    """On a control link, where a message starts with its type's name."""


class Parcel(Record, frozen=True):
    """A value whose arrays are packed end to end in `arrays`. In `body`, each array's size in bytes stands for it."""

    body: bytes
    arrays: bytes


# Tree links. Their session is the attempt, so nothing from an earlier attempt gets this far.


class Ask(Record, frozen=True):
    """`to` lists the starts and stops of the ranges of nodes that answer. Empty, it means the whole subtree."""

    round: NonNegative
    query: Text
    to: Annotated[list[Index], msgspec.Meta(max_length=MAX_NODES + 1)]
    parcel: Parcel


class Reply(Record, frozen=True):
    round: NonNegative
    parcel: Parcel


# From a node to the coordinator.


class Data(Record, frozen=True):
    """Whether a node can vote, with a few words on its data or on why it cannot. A relay is not meant to."""

    can_vote: bool
    words: Text
    is_relay: bool = False


class Via(Record, frozen=True):
    """The gateway that a node comes through, and the address at which the node would reach it as a parent."""

    key: Key
    address: Address


class Introduce(Message, frozen=True):
    """Sent under the keys that the join secret gives: admit this key, so that it can join."""

    key: Key


class Join(Message, frozen=True):
    name: Annotated[str, msgspec.Meta(min_length=1, max_length=MAX_TEXT_CHARS)]
    secret: bytes
    address: Address
    via: Via | None = None

    def __repr__(self) -> str:
        return f"Join({self.name!r}, {self.address})"


class Moved(Message, frozen=True):
    """The node keeps its control link, on another route."""

    address: Address
    via: Via | None


class Tried(Message, frozen=True):
    key: Key
    is_reached: bool


class Holds(Message, frozen=True):
    data: Data


class Prepared(Message, frozen=True):
    run: Session
    data: Data
    window_ms: Annotated[int, msgspec.Meta(ge=0, le=2**35)] = 0  # what its log proposes, if the request had no length


class Seated(Message, frozen=True):
    """The node now admits its children."""

    attempt: Session


class Busy(Message, frozen=True):
    """The node's own work on a round is taking long, or has ended after all."""

    attempt: Session
    is_busy: bool


class Fault(Message, frozen=True):
    """The attempt cannot go on. `culprit` is the node itself, a child, or None for its parent."""

    attempt: Session
    culprit: Index | None
    kind: Literal["silent", "malformed", "failed", "bad input"]
    detail: Text


class Counted(Message, frozen=True):
    """The bytes, by phase, on the node's link to its parent, and whether the parent never answered on it."""

    attempt: Session
    is_cut_off: bool
    down_bytes: dict[Text, NonNegative]
    up_bytes: dict[Text, NonNegative]
    warning: Text
    lacks_model: bool = False  # it learnt one, and could not store it


class Pulse(Message, frozen=True):
    """The node's clock and its log's newest row.

    `asked_ms` is the time in the `AskTime` that it answers, if any, plus how long the node took.
    """

    asked_ms: Time | None
    clock_ms: Time
    newest_ms: Time | None


class Rated(Message, frozen=True):
    """The node's votes on the live windows from number `first` up to `stop`.

    `rows` has a row of bytes for each window from `first` on, up to the last that the node saw:
    a `Seen`, then the cost of each cluster.
    """

    model: Session
    first: Time
    stop: Time
    rows: bytes
    has_more: bool  # it then waits for another `Follow`, so a backlog comes no faster than it is stored


class CannotRate(Message, frozen=True):
    """Why the node does not vote live. An empty reason says that it does again."""

    reason: Text
    lacks_model: bool = False


class NeedsModel(Message, frozen=True):
    """The node has no such model, and asks for a `Lesson`."""

    model: Session
    is_retry: bool


Report = Moved | Tried | Holds | Prepared | Seated | Busy | Fault | Counted | Pulse | Rated | CannotRate | NeedsModel


# From the coordinator to a node.


class Welcome(Message, frozen=True):
    pass


class Refused(Message, frozen=True):
    """Also sent to an operator. `is_bad_input` tells a wrong request from a failure."""

    reason: str
    is_bad_input: bool


# A node that is refused in the handshake gets only a code, so both sides know these reasons.
BAD_TOKEN = "Its join token is wrong, or has been replaced. Copy the coordinator's join.token again."
REMOVED = "It was removed from the fleet. To join again, it needs an empty state folder and the current token."


class TryParent(Message, frozen=True):
    """Find out whether the holder of `key` can be reached at `address`."""

    address: Address
    key: Key


class Prepare(Message, frozen=True):
    """Take the snapshot for a run."""

    run: Session
    request: SnapshotRequest


class Child(Record, frozen=True):
    key: Key
    n_nodes: Index  # in its subtree


class Assign(Message, frozen=True):
    """A node's place in an attempt's tree. Its children's subtrees follow its own `index`, in order."""

    attempt: Session
    index: Index
    parent: tuple[Address, Key] | None  # None for the coordinator
    children: list[Child]


class EndAttempt(Message, frozen=True):
    attempt: Session


class EndRun(Message, frozen=True):
    pass


class AskTime(Message, frozen=True):
    now_ms: Time


class Follow(Message, frozen=True):
    """Rate each window from number `first` on, with the model of that attempt. Without a model, stop."""

    model: Session | None
    window_ms: Time
    first: Time


class Lesson(Message, frozen=True):
    """Learn this model from the timeline. `windows` holds a `Windows`, and an array with each one's state."""

    model: Session
    request: SnapshotRequest
    clusters: list[int]
    windows: Parcel


class Current(Message, frozen=True):
    """The newest decided window, for the node's state folder. `confidence` is in ten-thousandths."""

    number: Time
    cluster: int | None
    name: Text | None
    confidence: int | None
    voters: int


LiveCommand = AskTime | Follow | Lesson | Current
Command = TryParent | Prepare | Assign | EndAttempt | EndRun | LiveCommand


# Between an operator and the coordinator: one request a link.


class StartRun(Message, frozen=True):
    request: Parcel


class GetStatus(Message, frozen=True):
    pass


class RotateSecret(Message, frozen=True):
    pass


class Remove(Message, frozen=True):
    name: str


class NameCluster(Message, frozen=True):
    number: int
    name: str


class WatchLive(Message, frozen=True):
    pass


class StopLive(Message, frozen=True):
    pass


class UseRun(Message, frozen=True):
    number: int


class Teach(Message, frozen=True):
    name: str
    since_ms: int
    until_ms: int


class Forget(Message, frozen=True):
    """Delete the examples of this name that overlap these times. None stands for any."""

    name: str | None
    since_ms: int | None
    until_ms: int | None


class PruneRuns(Message, frozen=True):
    keep: int


class PruneWindows(Message, frozen=True):
    before_ms: int


# These change only the store, so a command makes them itself while no coordinator runs.
Edit = NameCluster | StopLive | Teach | Forget | PruneRuns | PruneWindows
Request = StartRun | GetStatus | RotateSecret | Remove | WatchLive | UseRun | Edit


class Decided(Message, frozen=True):
    """To an operator who watches: a window of the timeline."""

    window: Parcel


class Progress(Message, frozen=True):
    event: RunEvent


class Done(Message, frozen=True):
    result: Parcel
