"""The bytes of every message and query. A change here is a change of protocol version.

Run this file as a module to write them anew.
"""

import json
import types
from enum import Enum
from pathlib import Path
from typing import Annotated, Literal, Union, get_args, get_origin

import msgpack
import msgspec
import numpy as np
import pytest

import treevote.protocol.run  # noqa: F401  (fills QUERIES)
from treevote.ensemble.clustering import Array
from treevote.protocol.query import QUERIES
from treevote.wire import messages
from treevote.wire.codec import encode, wrap
from treevote.wire.frames import VERSION

GOLDEN = Path(__file__).parents[1] / "fixtures" / f"protocol-{VERSION}.json"
PLAIN = {bool: True, int: 3, float: 0.5, str: "x", bytes: bytes(range(32)), Array: np.arange(5, dtype=np.uint8)}


def example(kind):
    """One value of a type, made the same way every time."""
    origin, parts = get_origin(kind), get_args(kind)
    if kind in PLAIN:
        return PLAIN[kind]
    if origin in (Annotated, Union, types.UnionType):
        return example(parts[0])
    if origin is Literal:
        return parts[0]
    if origin in (list, tuple):
        return origin(example(part) for part in parts if part is not ...)
    if origin is dict:
        return {example(parts[0]): example(parts[1])}
    if issubclass(kind, Enum):
        return next(iter(kind))
    return kind(**{field.name: example(field.type) for field in msgspec.structs.fields(kind)})


def all_bytes():
    records = [each for each in vars(messages).values() if isinstance(each, type) and issubclass(each, messages.Record)]
    found = {kind.__name__: encode(example(kind)) for kind in records if not kind.__subclasses__()}
    own = {name: query for name, query in QUERIES.items() if query.__module__.startswith("treevote.")}
    return found | {f"query {name}": encode(wrap(example(query))) for name, query in own.items()}


def test_no_byte_changes_within_a_version():
    assert {name: data.hex() for name, data in all_bytes().items()} == json.loads(GOLDEN.read_text())


def test_the_msgpack_package_reads_every_message_and_query():
    for name, data in all_bytes().items():
        fields = msgpack.unpackb(data)
        assert msgpack.packb(fields) == data
        if name.startswith("query "):
            assert msgpack.packb(msgpack.unpackb(fields[0], strict_map_key=False)) == fields[0]


def test_maps_keyed_by_node_need_strict_map_key_off():
    with pytest.raises(ValueError, match="strict_map_key"):
        msgpack.unpackb(msgpack.unpackb(all_bytes()["query Weigh"])[0])


if __name__ == "__main__":
    GOLDEN.write_text(json.dumps({name: data.hex() for name, data in sorted(all_bytes().items())}, indent=0) + "\n")
