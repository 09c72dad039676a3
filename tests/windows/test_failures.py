"""Values that could be a sensor's failure or its reading, and texts that a model has not seen."""

import numpy as np
import pandas as pd
import pytest

from treevote import cluster
from treevote.windows.failures import is_code


def log_of(**columns):
    n_rows = len(next(iter(columns.values())))
    return pd.DataFrame({"time": pd.date_range("2026-03-02", periods=n_rows, freq="min", tz="UTC"), **columns})


def test_codes_are_told_from_round_readings():
    assert all(map(is_code, [85, -1, -40, 9, 99, 98, 77, 999.9, 255, 1_023, 4_096, 6_553.5, 655.35]))
    assert not any(map(is_code, [60, 100, 499, 2_000, 1_500.5, 1e20]))


@pytest.mark.parametrize(
    ("value", "n_rows", "is_reading"), [(2_000, 3, True), (2_000, 1, False), (4_095, 3, False), (-40, 3, False)]
)
def test_a_far_value_that_stays_for_some_rows_is_a_reading_unless_it_is_a_code(value, n_rows, is_reading):
    is_on = np.isin(np.arange(2_001) % 100, range(51, 51 + n_rows))
    watts = np.where(is_on, value, np.random.default_rng(0).integers(40, 60, 2_001))
    labels = cluster(log_of(watts=watts), 2, window="5min").labels
    assert np.array_equal(labels == 1, is_on[:-1].reshape(-1, 5).any(axis=1)) == is_reading


@pytest.mark.parametrize(("value", "n_rows", "is_reading"), [(499, 40, True), (499, 4, False), (99, 40, False)])
def test_a_far_value_that_many_rows_of_a_table_share_is_a_reading_unless_it_is_a_code(value, n_rows, is_reading):
    random, is_dear = np.random.default_rng(0), np.arange(200) < n_rows
    table = pd.DataFrame({"price": np.where(is_dear, value, random.integers(10, 30, 200)), "size": random.random(200)})
    assert np.array_equal(cluster(table, 2).labels == 1, is_dear) == is_reading


@pytest.mark.parametrize("window", ["5min", None])
def test_a_text_that_is_new_since_learning_is_unfamiliar(window):
    is_on = np.arange(2_001) // 200 % 2 == 1
    log = log_of(mode=np.where(is_on, "heat", "idle"), temp=3 * is_on + np.random.default_rng(0).normal(20, 0.2, 2_001))
    result = cluster(log, 2, window=window)
    log.loc[1_500:, "mode"] = "fault"
    unfamiliar = result.label(log).unfamiliar
    assert np.array_equal(unfamiliar, np.arange(len(unfamiliar)) >= (300 if window else 1_500))


def test_a_tank_that_fills_and_empties_is_no_meter():
    labels = cluster(log_of(depth=np.arange(4_001) % 1_000 / 10), 2, window="5min").labels
    assert np.bincount(labels).min() > 300
