"""The little that the page and the metrics need of a stored run, so that its whole outcome is decoded only once."""

from dataclasses import dataclass
from typing import Self

from msgspec.structs import replace

from treevote.coordinator.status import RunRequest
from treevote.coordinator.store.store import Store
from treevote.protocol.outcome import LinkTraffic
from treevote.protocol.sentences import sentences


@dataclass(frozen=True)
class Digest:
    request: RunRequest  # that would repeat the run, though not live
    links: dict[str, LinkTraffic]  # by node
    sentences: dict[int, str]

    @classmethod
    def of(cls, store: Store, number: int) -> Self:
        outcome, details = store.outcome(number), store.details(number)
        period = outcome.options.period and replace(outcome.options.period, also=())
        options = replace(outcome.options, min_nodes=1, period=period)
        links = {link.node: link for link in outcome.traffic.links} if outcome.traffic else {}
        return cls(RunRequest(options, details.topology, min_nodes=details.min_nodes), links, sentences(outcome))
