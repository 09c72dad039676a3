import numpy as np
import pytest
from scipy.signal import lfilter

from treevote.windows.shapes import Excerpts, Shape, Words


def two_hums(random, n_windows, n_rows):
    """Noise whose pitch changes every 30 windows, with the same mean and spread throughout; and each row's window."""
    numbers = np.arange(n_windows).repeat(n_rows)
    low, high = (lfilter([0.6], [1, pole], random.normal(size=len(numbers))) for pole in (-0.8, 0.8))
    return numbers, np.where(numbers // 30 % 2, low, high)


def shape_of(numbers, values, window_ms=1_000, cuts=()):
    excerpts = Excerpts(window_ms)
    for piece in zip(np.split(numbers, cuts), np.split(values, cuts), strict=True):
        excerpts.add(*piece)
    return Shape.learn(excerpts)


@pytest.mark.parametrize("seed", range(3))
def test_words_tell_apart_windows_of_one_mean_and_spread_on_rows_not_learnt_from(seed):
    random = np.random.default_rng(seed)
    shape = shape_of(*two_hums(random, 120, 50))
    numbers, values = two_hums(random, 120, 50)
    first = Words(shape).sums(numbers, 3 * values + 1_000, 120)[:, 0]
    assert np.corrcoef(first, np.arange(120) // 30 % 2)[0, 1] ** 2 > 0.9


def test_any_cutting_up_of_the_rows_gives_the_same_shape_and_sums():
    random = np.random.default_rng(0)
    numbers, values = two_hums(random, 1_000, 20)
    values[random.integers(len(values), size=200)] = np.nan
    values[[5_000, 6_000]] = 1e300, -1e300
    cuts = np.sort(np.r_[0, 1, 2, random.integers(len(values), size=40)])
    shape = shape_of(numbers, values)
    assert shape_of(numbers, values, cuts=cuts) == shape
    words = Words(shape)
    pieces = [words.sums(*piece, 1_000) for piece in zip(np.split(numbers, cuts), np.split(values, cuts), strict=True)]
    assert np.array_equal(sum(pieces), Words(shape).sums(numbers, values, 1_000))


def test_the_sample_is_bounded_and_spread_over_the_log():
    excerpts = Excerpts(1_000)
    for number in range(0, 4_000, 100):
        excerpts.add(np.arange(number, number + 100).repeat(1_100), np.zeros(110_000))
    windows = {number: len(rows) for run in excerpts.runs.values() for number, rows in run.items()}
    assert sum(windows.values()) < 800_000
    assert np.diff([0, *sorted(windows), 4_000]).max() < 200


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", ["noise", "steps", "daily", "still"])
def test_noise_and_slow_sensors_get_no_words(kind, seed):
    numbers = np.arange(600).repeat(60)
    noise = np.random.default_rng(seed).normal(size=len(numbers))
    daily = np.round(3 * np.sin(np.arange(len(numbers)) / 60 / 46) + 0.3 * noise)
    values = {"noise": noise, "steps": noise + 4 * (numbers // 24 % 3), "daily": daily, "still": 0 * noise}[kind]
    assert shape_of(numbers, values, 300_000) is None


def test_ten_rows_a_window_are_enough_only_if_they_come_fast():
    rows = two_hums(np.random.default_rng(0), 300, 10)
    assert shape_of(*rows, window_ms=200) is not None
    assert shape_of(*rows, window_ms=300_000) is None
