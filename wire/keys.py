"""CURVE key pairs, and the token with which a node joins."""

import base64
import hashlib
import zlib
from dataclasses import dataclass, field
from typing import Annotated, Self

import msgspec
import zmq
from zmq.utils import z85

from treevote.errors import InputError
from treevote.wire.address import Address

KEY_BYTES = 32
SECRET_BYTES = 16

Key = Annotated[bytes, msgspec.Meta(min_length=KEY_BYTES, max_length=KEY_BYTES)]

TOKEN_PREFIX = "treevote1-"


@dataclass(frozen=True)
class KeyPair:
    public: bytes
    secret: bytes = field(repr=False)

    @classmethod
    def of(cls, secret: bytes) -> Self:
        """Any `KEY_BYTES` random bytes are a secret key."""
        return cls(z85.decode(zmq.curve_public(z85.encode(secret))), secret)


def newcomer_keys(join_secret: bytes) -> KeyPair:
    """The keys that every holder of the token shares. They prove it in the handshake, before a message can be sent."""
    return KeyPair.of(hashlib.sha256(b"treevote newcomer " + join_secret).digest())


class Token(msgspec.Struct, frozen=True, array_like=True):
    """Where the coordinator may be found, its public key, and the secret that lets a new node in."""

    addresses: Annotated[list[Address], msgspec.Meta(min_length=1)]
    key: Key
    secret: bytes

    def __repr__(self) -> str:
        return f"Token({self.addresses})"

    def text(self) -> str:
        packed = msgspec.msgpack.encode(self)
        return TOKEN_PREFIX + base64.urlsafe_b64encode(packed + _checksum(packed)).decode().rstrip("=")

    @classmethod
    def parse(cls, text: str, where: str) -> Self:
        """`where` names the text's origin in an error, which never shows the text itself."""
        bare = "".join(text.split()).strip("\"'")
        try:
            data = base64.urlsafe_b64decode(bare.removeprefix(TOKEN_PREFIX) + "==")
            if bare.startswith(TOKEN_PREFIX) and data[-4:] == _checksum(data[:-4]):
                return msgspec.msgpack.decode(data[:-4], type=cls)
        except ValueError:
            pass
        problem = "is cut short or mistyped" if bare.startswith(TOKEN_PREFIX) else "is not a join token"
        raise InputError(f"{where} {problem}. Copy the file join.token from the coordinator's state folder.")


def _checksum(data: bytes) -> bytes:
    return zlib.crc32(data).to_bytes(4, "little")
