"""A job reads no file more often than it must."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from treevote.files.cells import reader
from treevote.files.cells.options import ReadOptions
from treevote.files.logs import classes, follow, locate
from treevote.files.logs.options import LogOptions
from treevote.jobs.sources import Sources
from treevote.protocol.job import Period

pytestmark = pytest.mark.slow


@pytest.fixture
def calls(monkeypatch):
    def watch(module, name):
        made, function = [], getattr(module, name)
        monkeypatch.setattr(module, name, lambda *arguments: made.append(arguments) or function(*arguments))
        return made

    return watch


@pytest.fixture
def log():
    states = np.arange(3_000) // 300 % 2
    temp = (9 * states + np.random.default_rng(0).random(3_000)).round(2)
    return pd.DataFrame({"time": pd.date_range("2026-03-01", periods=3_000, freq="10s"), "temp": temp, "state": states})


@pytest.mark.parametrize("options", ["", "--truth state", "--truth state --examples state --window auto"])
@pytest.mark.parametrize(("name", "parse"), [("a.parquet", "read_typed"), ("a.csv", "_read_text")])
def test_a_file_that_cannot_be_read_by_lines_is_parsed_once(options, name, parse, treevote, log, calls):
    table = log if "window" in options else log.drop(columns="time")
    table.to_parquet("a.parquet")
    table.to_csv("a.csv", encoding="utf-16")
    parses = calls(reader, parse)
    assert treevote("cluster", name, "-k", 2, *options.split(), "--json").json["k"] == 2
    assert len(parses) == 1


def test_a_log_is_laid_out_and_read_once_to_choose_a_length_learn_and_replay(treevote, log, calls, monkeypatch):
    # A result says how long it took, so two are equal only if the clock stands still.
    monkeypatch.setattr("treevote.protocol.run.time", SimpleNamespace(perf_counter=lambda: 0.0))
    log.to_csv("a.csv", index=False)
    words = ["cluster", "a.csv", "-k", 2, "--learn-until", "2026-03-01T06:00", "--truth", "state", "--json", "--window"]
    batches, layouts, truths = calls(follow, "BatchReader"), calls(locate, "find_layout"), calls(classes, "timed_cells")
    chosen = treevote(*words, "auto").json
    assert (len(batches), len(layouts), len(truths)) == (1, 1, 1)
    assert chosen == treevote(*words, "2min").json


def test_a_sample_that_misleads_does_not_change_the_length(log, tmp_path):
    log.loc[0, "time"] = pd.Timestamp("1970-01-01")
    log.to_csv(tmp_path / "a.csv", index=False)
    sources = Sources({"a": tmp_path / "a.csv"}, {"a": ReadOptions()}, LogOptions(timezone="UTC"))
    period = sources.with_length(Period(0))
    assert (period.window_ms, len(sources.read(period)["a"].ids)) == (120_000, 249)
