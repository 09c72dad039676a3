"""The page's form for a run. It repeats the last run, with the few options that an operator changes."""

import msgspec
from msgspec.structs import replace

from treevote.choices import DEFAULT_TIMEOUT_S
from treevote.coordinator.status import RunRequest
from treevote.coordinator.topology.plan import Topology
from treevote.ensemble.windows import window_id
from treevote.errors import InputError
from treevote.files.logs.options import length_text, moment_ms_of, window_ms_of
from treevote.limits import MAX_CLUSTERS
from treevote.protocol.job import Options, Period


class RunForm(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Each field is the option of `treevote run` with its name."""

    k: int | None = None
    window: str | None = None
    since: str | None = None
    live: bool = False

    @classmethod
    def of(cls, last: RunRequest | None) -> "RunForm":
        if last is None or (period := last.options.period) is None:
            return cls(last.options.k if last else None)
        since = window_id(period.since_ms // 1000, 1000) if period.since_ms else None
        return cls(last.options.k, length_text(period.window_ms), since, last.live)

    def request(self, last: RunRequest | None) -> RunRequest:
        if self.k is not None and not 1 <= self.k <= MAX_CLUSTERS:
            raise InputError(f"The number of clusters must be from 1 to {MAX_CLUSTERS:,}, or left empty.")
        if not self.window and (self.since or self.live):
            raise InputError("Live labelling and a time to start from need a window, such as 5min.")
        since_ms = moment_ms_of(self.since, "--since") if self.since else None
        period = Period(window_ms_of(self.window), since_ms) if self.window else None
        last = last or RunRequest(Options(), Topology())
        options = replace(last.options, k=self.k, period=period, align_to=None, explain=True)
        return replace(last, options=options, wait_for=0, timeout_s=DEFAULT_TIMEOUT_S, live=self.live)
