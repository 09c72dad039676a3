"""What a transport carries: a fixed header, then at most one chunk of a message."""

import struct
from enum import IntEnum
from typing import NamedTuple

from treevote.errors import BadMessageError
from treevote.wire.limits import CHUNK_BYTES

# Raise it with any change to a frame, a message or a query. It is the first byte of a frame in every version.
VERSION = 3

_HEADER = struct.Struct("<BB?III")
HEADER_BYTES = _HEADER.size
MAX_FRAME_BYTES = HEADER_BYTES + CHUNK_BYTES


class FrameKind(IntEnum):
    PART = 0  # chunk number `sequence`, with more of its message to come
    LAST = 1  # chunk number `sequence`, which ends a message
    ACK = 2
    PROBE = 3  # "I have sent `sequence` chunks. Are you there?"
    ANSWER = 4  # echoes a probe's `sequence`, so a lower `ack` proves a loss
    RESET = 5  # the link is closed, or was never known
    ECHO = 6  # on a second connection: that of a node's stand-in (`sequence` 0), or its spare route (1)


_KINDS = tuple(FrameKind)


class OtherVersionError(BadMessageError):
    def __init__(self, version: int) -> None:
        super().__init__(f"it speaks protocol version {version}, not {VERSION}")
        self.version = version

    def advice(self, peer: str, own: str) -> str:
        older = own if self.version > VERSION else peer.lower()
        return f"{peer} speaks protocol version {self.version}, and {own} {VERSION}. Upgrade treevote on {older}."


class Frame(NamedTuple):
    kind: FrameKind
    opens: bool  # asks a coordinator to accept a link that it does not know
    session: int
    sequence: int = 0
    ack: int = 0  # how many chunks have arrived in order
    chunk: bytes | memoryview = b""

    def encode(self) -> bytes:
        return _HEADER.pack(VERSION, *self[:5]) + self.chunk


def decode_frame(data: bytes) -> Frame:
    if data and data[0] != VERSION:
        raise OtherVersionError(data[0])
    if not HEADER_BYTES <= len(data) <= MAX_FRAME_BYTES or data[1] >= len(_KINDS):
        raise BadMessageError("a frame is malformed")
    _, kind, opens, session, sequence, ack = _HEADER.unpack_from(data)
    return Frame(_KINDS[kind], opens, session, sequence, ack, data[HEADER_BYTES:])
