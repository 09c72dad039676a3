"""What a run is doing, as typed events. `str` gives each one's sentence, which nothing parses."""

from collections.abc import Callable

import msgspec


class _Event(msgspec.Struct, frozen=True, array_like=True, tag=True):
    pass


class Doing(_Event, frozen=True):
    """Work outside the rounds, such as "Starting 12 node processes"."""

    what: str

    def __str__(self) -> str:
        return self.what


class Waiting(_Event, frozen=True):
    what: str

    def __str__(self) -> str:
        return f"Waiting for {self.what}"


class RoundBegan(_Event, frozen=True):
    number: int
    phase: str

    def __str__(self) -> str:
        return f"Round {self.number}: {self.phase}"


class NodeDropped(_Event, frozen=True):
    name: str
    how: str

    def __str__(self) -> str:
        return f"{self.name} {self.how}."


class LinkAvoided(_Event, frozen=True):
    name: str
    problem: str

    def __str__(self) -> str:
        return f"{self.name} {self.problem}, so the tree goes around that link."


RunEvent = Doing | Waiting | RoundBegan | NodeDropped | LinkAvoided
Tell = Callable[[RunEvent], None]


def ignore(_: RunEvent) -> None:
    """For a caller that wants no progress."""
