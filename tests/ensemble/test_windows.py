import numpy as np
import pytest

from treevote.ensemble.windows import Windows, window_id, window_ids, window_numbers


def test_a_window_is_known_by_its_start_in_utc():
    assert window_id(1_772_352_300 // 300, 300_000) == "2026-03-01T08:05:00Z"
    assert window_ids(np.array([0, 1, 2]), 500).texts() == [
        f"1970-01-01T00:00:0{s}Z" for s in ("0.000", "0.500", "1.000")
    ]


@pytest.mark.parametrize("window_ms", [1, 250, 5_000, 86_400_000])
def test_ids_sort_as_their_windows_do_and_give_their_numbers_back(window_ms):
    numbers = np.unique(np.random.default_rng(0).integers(-(10**12), 4 * 10**12, 300) // window_ms)
    ids = window_ids(numbers, window_ms)
    assert ids.is_well_formed()
    assert window_numbers(ids, window_ms).tolist() == numbers.tolist()


def test_a_set_of_windows_costs_two_numbers_a_gap():
    year, stray = Windows.of(np.arange(5_000_000, 5_105_120)), Windows.of(np.array([3, 4, 9]))
    both = Windows.union([year, stray])
    assert both.runs.tolist() == [2, 4, 1, 4_999_990, 105_120]
    assert both.numbers().tolist() == [3, 4, 9, *range(5_000_000, 5_105_120)]
    assert both.is_well_formed(300_000)


@pytest.mark.parametrize(
    ("first", "runs"),
    [(0, []), (0, [1, 1]), (0, [1, 0, 1]), (0, [10**9]), (10**15, [1]), (0, [1, 2**62, 1]), (0, [1.5])],
)
def test_an_impossible_set_is_refused(first, runs):
    assert not Windows(first, np.array(runs)).is_well_formed(1_000)
