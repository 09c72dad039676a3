"""What happens at a coordinator, as typed events that any number of subscribers may hear."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Generic, Literal, TypeVar

from treevote.progress import RunEvent
from treevote.protocol.timeline import Window

Kind = TypeVar("Kind")


@dataclass(frozen=True)
class FleetChanged:
    """A node joined or left, its data changed, live labelling began or ended, or the operator changed the store."""


@dataclass(frozen=True)
class RunProgressed:
    event: RunEvent


@dataclass(frozen=True)
class RunEnded:
    result: Literal["finished", "failed"]  # which a full disk may have kept out of the store
    sent_bytes: int  # over all the links of its tree


@dataclass(frozen=True)
class WindowDecided:
    """A window is told again when a late vote changes it. Only the newest decided one is the current state."""

    window: Window
    is_current: bool


Event = FleetChanged | RunProgressed | RunEnded | WindowDecided


class Channel(Generic[Kind]):
    """Subscribers are called on the loop, and must not wait: one with slow work notes the event and returns."""

    def __init__(self) -> None:
        self._subscribers: list[Callable[[Kind], None]] = []

    def subscribe(self, hear: Callable[[Kind], None]) -> Callable[[], None]:
        """Returns the function that ends the subscription."""
        self._subscribers.append(hear)
        return partial(self._subscribers.remove, hear)

    def publish(self, event: Kind) -> None:
        for hear in list(self._subscribers):
            hear(event)
