import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from treevote.errors import BadMessageError
from treevote.wire.packing import pack, unpack

HEADER_BYTES = 24
TYPES = st.sampled_from(["u1", "u2", "u4", "u8", "i1", "i2", "i4", "i8"])
ARRAYS = arrays.arrays(TYPES, arrays.array_shapes(min_dims=1, max_dims=2, min_side=0, max_side=40))


@settings(derandomize=True, deadline=None, max_examples=200)
@given(ARRAYS)
def test_any_integer_array_comes_back_the_same(array):
    back = unpack(pack(array), array.size)
    assert back.dtype == array.dtype
    assert np.array_equal(back, array)


@pytest.mark.parametrize("k", [2, 3, 5, 10, 16, 17, 200, 256, 257, 4096])
def test_labels_take_at_most_log2_k_bits(k):
    labels = np.random.default_rng(k).integers(1, k + 1, 8_000).astype(np.uint16)
    packed = pack(labels)
    assert len(packed) <= 1_000 * math.ceil(math.log2(k)) + HEADER_BYTES
    assert np.array_equal(unpack(packed, 8_000), labels)


def test_skewed_counts_come_near_their_entropy():
    counts = np.random.default_rng(0).poisson(1, 50_000)
    shares = np.unique(counts, return_counts=True)[1] / len(counts)
    assert 8 * len(pack(counts)) < 1.05 * len(counts) * -(shares @ np.log2(shares))


def test_a_few_bytes_cannot_claim_a_huge_array():
    with pytest.raises(BadMessageError, match="larger than"):
        unpack(pack(np.zeros(1_000_000, np.uint8)), 999_999)


@pytest.mark.slow
@settings(derandomize=True, deadline=None, max_examples=400)
@given(ARRAYS, st.data())
def test_a_damaged_array_gives_an_array_or_one_clean_error(array, data):
    packed = bytearray(pack(array))
    for _ in range(data.draw(st.integers(1, 3))):
        packed[data.draw(st.integers(0, len(packed) - 1))] = data.draw(st.integers(0, 255))
    try:
        assert unpack(bytes(packed), 2_000).size <= 2_000
    except BadMessageError:
        return
