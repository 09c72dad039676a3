"""What a node's control link carries between runs, as the real codec writes it and a network wraps it."""

from typing import NamedTuple

from treevote.wire.codec import encode
from treevote.wire.frames import HEADER_BYTES
from treevote.wire.limits import PULSE_S
from treevote.wire.messages import Message, Pulse, Rated

_TCP_IP_BYTES = 52  # with TCP's timestamps
_FRAME_BYTES = HEADER_BYTES + 33 + 2 + _TCP_IP_BYTES  # CURVE and ZeroMQ add the 33 and the 2
_NOW_MS = 2**41  # any time of this century takes as many bytes


class Exchange(NamedTuple):
    """The packets of one report: it goes up, its acknowledgement comes down, and TCP acknowledges that."""

    per_hour: float
    up_bytes: tuple[int, ...]
    down_bytes: tuple[int, ...]

    @property
    def bytes_per_hour(self) -> float:
        return self.per_hour * sum(self.up_bytes + self.down_bytes)


def idle() -> Exchange:
    return _exchange(Pulse(None, _NOW_MS, _NOW_MS), PULSE_S)


def live(window_ms: int, n_clusters: int) -> Exchange:
    number = _NOW_MS // window_ms
    return _exchange(Rated(2**31, number, number + 1, bytes(1 + n_clusters), False), window_ms / 1000)


def _exchange(report: Message, every_s: float) -> Exchange:
    return Exchange(3600 / every_s, (len(encode(report)) + _FRAME_BYTES, _TCP_IP_BYTES), (_FRAME_BYTES,))
