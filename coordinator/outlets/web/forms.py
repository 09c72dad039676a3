"""The bodies of the page's requests for a change, and the values that they turn into."""

from typing import Annotated

import msgspec
from msgspec.structs import replace

from treevote.choices import DEFAULT_TIMEOUT_S
from treevote.coordinator.status import RunRequest
from treevote.coordinator.topology.plan import Topology
from treevote.errors import InputError
from treevote.files.logs.options import moment_ms_of, window_ms_of
from treevote.limits import MAX_CLUSTERS
from treevote.phrases import length_text
from treevote.protocol.job import Options, Period
from treevote.protocol.timeline import Example, time_text


class Form(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Each field is the command's option or argument of that name."""


class Naming(Form, frozen=True):
    cluster: int
    name: str


class LiveForm(Form, frozen=True):
    use: Annotated[int, msgspec.Meta(ge=1, lt=2**53)]


class Lesson(Form, frozen=True):
    name: str
    since: str
    until: str

    @staticmethod
    def fields_of(example: Example) -> dict[str, str]:
        since, until = (time_text(at_ms, "milliseconds") for at_ms in (example.since_ms, example.until_ms))
        return {"name": example.name, "since": since, "until": until}

    def example(self) -> Example:
        return Example(self.name, moment_ms_of(self.since, "since"), moment_ms_of(self.until, "until"))


class RunForm(Form, frozen=True):
    """It repeats the last run, with the few options that an operator changes."""

    k: int | None = None
    window: str | None = None
    since: str | None = None
    live: bool = False

    @classmethod
    def of(cls, last: RunRequest | None) -> "RunForm":
        if last is None or (period := last.options.period) is None:
            return cls(last.options.k if last else None)
        since = time_text(period.since_ms) if period.since_ms else None
        return cls(last.options.k, length_text(period.window_ms), since, last.live)

    def request(self, last: RunRequest | None) -> RunRequest:
        if self.k is not None and not 1 <= self.k <= MAX_CLUSTERS:
            raise InputError(f"The number of clusters must be from 1 to {MAX_CLUSTERS:,}, or left empty.")
        if not self.window and (self.since or self.live):
            raise InputError("Live labelling and a time to start from need a window, such as 5min.")
        since_ms = moment_ms_of(self.since, "since") if self.since else None
        period = Period(window_ms_of(self.window), since_ms) if self.window else None
        last = last or RunRequest(Options(), Topology())
        options = replace(last.options, k=self.k, period=period, align_to=None, explain=True)
        return replace(last, options=options, wait_for=0, timeout_s=DEFAULT_TIMEOUT_S, live=self.live)
