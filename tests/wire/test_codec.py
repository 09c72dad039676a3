import tracemalloc
from collections import Counter
from contextlib import suppress
from functools import cache

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays, integer_dtypes, unsigned_integer_dtypes

from tests.fleets import made_ensemble
from treevote.ensemble.clustering import Array
from treevote.ensemble.holdings import Holding
from treevote.ensemble.ids import Ids
from treevote.errors import BadMessageError
from treevote.protocol.job import Options
from treevote.protocol.methods import METHODS
from treevote.protocol.query import NodeContext
from treevote.protocol.run import run
from treevote.protocol.tree import Round, Tree, advance
from treevote.runtime.branches import Audience, Branch, BranchError, branch_rounds
from treevote.simulation.synthetic import benchmark_ensemble
from treevote.wire import messages
from treevote.wire.address import Address
from treevote.wire.codec import decode, encode, unwrap, wrap
from treevote.wire.frames import Frame, FrameKind, decode_frame
from treevote.wire.messages import Ask, Assign, Child, Counted, Data, Fault, Join, Parcel, Prepared, Reply

seeded = settings(derandomize=True, deadline=None, max_examples=300, database=None)

CONTROL = messages.Report | messages.Command | messages.Request | Join
EXAMPLES = [
    Join("pi-é", b"s" * 16, Address("10.0.0.7", 7441)),
    Assign(2**32 - 1, 3, (Address("pi.local", 1), b"k" * 32), [Child(b"c" * 32, 2)]),
    Prepared(7, Data(False, "no such file")),
    Fault(7, None, "silent", ""),
    Counted(7, False, {"count": 300}, {"count": 70_000}, ""),
]
integer_arrays = arrays(
    integer_dtypes(endianness="=") | unsigned_integer_dtypes(endianness="="), array_shapes(min_side=0, max_side=9)
)


@st.composite
def mutated(draw, original):
    data = bytearray(original)
    for _ in range(draw(st.integers(1, 3))):
        # Most of the structure is at the front.
        at = draw(st.integers(0, min(len(data), draw(st.sampled_from([40, 200, len(data)])))))
        data[at : at + draw(st.integers(0, 2))] = draw(st.binary(max_size=2))
    return bytes(data)


@cache
def real_rounds():
    """One round and its reply for each kind of query that the methods ask of four nodes with different ids,
    and that `vote` asks of many.
    """
    ensemble, runs, found = made_ensemble(4, 60), [], {}
    for method in METHODS:
        ids = [Ids.sort([f"id-{number:03}" for number in range(shift, shift + 60)])[0] for shift in range(4)]
        contexts = [NodeContext(index, Holding(each, ids[index])) for index, each in enumerate(ensemble.clusterings)]
        options = Options(k=4, method=method, weights={"a": 2}, deliver=True, explain=True, certify=True)
        runs.append((run(Tree(ensemble.names), options), contexts))
    many, _ = benchmark_ensemble(5_000, 80, 10, 0.5, 0)
    contexts = [NodeContext(index, holding) for index, holding in enumerate(many.holdings().values())]
    runs.append((run(Tree(many.names), Options(k=10)), contexts))
    for work, contexts in runs:
        everyone = range(len(contexts))
        step = advance(work)
        while isinstance(step, Round):
            query, asked = step.query, step.to or everyone
            reply = query.merge([query.answer(contexts[index]) for index in asked])
            (branch_round,) = branch_rounds(1, query, None, Audience.of(asked), [Branch(everyone, None)])
            for number, form in enumerate(query.forms(reply)):
                found.setdefault((type(query), number), (branch_round, encode(Reply(1, wrap(form)))))
            step = advance(work, reply)
    return list(found.values())


@pytest.mark.parametrize("message", EXAMPLES, ids=lambda message: type(message).__name__)
def test_a_message_comes_back_as_it_was_sent(message):
    assert decode(encode(message), CONTROL) == message


def test_a_frame_is_laid_out_as_documented():
    data = bytes.fromhex("03 01 00 04030201 02000000 03000000") + b"hi"
    assert Frame(FrameKind.LAST, False, 0x01020304, 2, 3, b"hi").encode() == data
    assert decode_frame(data) == Frame(FrameKind.LAST, False, 0x01020304, 2, 3, b"hi")


@pytest.mark.slow
@seeded
@given(st.dictionaries(st.integers(0, 999), st.none() | integer_arrays, max_size=4))
def test_arrays_come_back_in_their_places_with_their_types(sent):
    received = unwrap(decode(encode(wrap(sent)), Parcel), dict[int, Array | None], 4_000, 1_000)
    assert list(received) == list(sent)
    for key, array in sent.items():
        np.testing.assert_array_equal(received[key], array, strict=True)


def test_every_real_query_and_reply_passes_its_checks_and_encodes_the_same_again():
    for branch_round, reply in real_rounds():
        parcel = decode(branch_round.message, Ask).parcel
        assert wrap(unwrap(parcel, type(branch_round.query), 10**6, 10**6)) == parcel
        assert encode(Reply(1, wrap(branch_round.check(reply)))) == reply


@seeded
@given(st.binary(max_size=64) | st.sampled_from(EXAMPLES).map(encode).flatmap(mutated))
def test_any_bytes_give_a_message_or_one_clean_error(data):
    for kind in (CONTROL, Ask, Reply):
        with suppress(BadMessageError):
            assert isinstance(decode(data, kind), kind)


@seeded
@given(st.binary(max_size=32) | mutated(Frame(FrameKind.PART, True, 9, 1, 1, b"chunk").encode()))
def test_any_bytes_give_a_frame_or_one_clean_error(data):
    with suppress(BadMessageError):
        assert len(decode_frame(data).encode()) == len(data)


@pytest.mark.slow
def test_a_mutated_reply_is_blamed_on_its_sender_or_else_can_be_merged_and_sent_on():
    fates = Counter()

    @settings(seeded, max_examples=1_500)
    @given(st.data())
    def mutate(data):
        branch_round, reply = real_rounds()[data.draw(st.integers(0, len(real_rounds()) - 1))]
        changed = data.draw(mutated(reply))
        try:
            accepted = branch_round.check(changed)
        except BranchError as error:
            fates["blamed" if error.is_malformed else "excused"] += 1
            return
        fates["accepted" if changed != reply else "unchanged"] += 1
        # An honest relay would be blamed in the sender's place if this raised.
        for form in branch_round.query.forms(branch_round.query.merge([accepted])):
            branch_round.check(encode(Reply(1, wrap(form))))

    mutate()
    assert fates["blamed"] > 100
    assert fates["accepted"] > 10
    assert not fates["excused"]


@seeded
@given(st.data())
def test_a_mutated_query_gives_a_query_or_one_clean_error(data):
    branch_round, _ = real_rounds()[data.draw(st.integers(0, len(real_rounds()) - 1))]
    with suppress(BadMessageError):
        ask = decode(data.draw(mutated(branch_round.message)), Ask)
        assert type(unwrap(ask.parcel, type(branch_round.query), 10**6, 10**6)) is type(branch_round.query)


@pytest.mark.parametrize(
    "parcel",
    [
        wrap([np.zeros(30_000_000, np.uint8)]),
        wrap([np.zeros(600, np.uint8)] * 2),
        Parcel(b"\x91" * 90_000 + b"\x90", b""),
        Parcel(msgspec.msgpack.encode([[[]] * 2_000_000]), b""),
        Parcel(b"\xdd\xff\xff\xff\xff", b""),
    ],
    ids=["huge array", "too many cells in all", "deep nest", "huge body", "false length"],
)
def test_a_bomb_is_refused_in_little_memory(parcel):
    tracemalloc.start()
    try:
        with pytest.raises(BadMessageError):
            unwrap(parcel, list[Array], max_cells=1_000, max_body_bytes=100_000)
        assert tracemalloc.get_traced_memory()[1] < 2_000_000
    finally:
        tracemalloc.stop()
