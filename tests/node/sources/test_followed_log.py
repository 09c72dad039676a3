"""A node's log through restarts, rotation and wrong clocks, read in this process and timed by a clock of the test's."""

import os
from datetime import UTC, datetime

import numpy as np
import pytest

from treevote.ensemble.windows import window_numbers
from treevote.files.cells.options import ReadOptions
from treevote.files.logs import log
from treevote.files.logs.options import LogOptions
from treevote.files.logs.view import read_view
from treevote.node.sources import kept_logs
from treevote.node.sources.child_process import NoChild
from treevote.node.sources.feature_file import FeatureFile
from treevote.protocol.job import Period, SnapshotRequest

START_S, MINUTE, HEADER = 1_772_352_000, Period(60_000), "time,temp,rh\n"
FIRST = START_S // 60


def rows(first, stop, start_s=START_S):
    moments = {n: datetime.fromtimestamp(start_s + 10 * n, UTC).isoformat() for n in range(first, stop)}
    return "".join(f"{moment},{n // 60 % 2 * 9}.{n * 7 % 10},5{n * n % 7}.5\n" for n, moment in moments.items())


class Node:
    def __init__(self, folder):
        self.folder, self.path, self.now_s, self.recipe = folder, folder / "log.csv", START_S, b""
        self.restart()

    def restart(self, **options):
        self.source = FeatureFile(self.path, log=LogOptions(**options), in_process=True)
        self.source.attach(self.folder / "state", lambda: self.now_s)

    def write(self, text, now_s=None):
        with self.path.open("a") as file:
            file.write(text)
        self.now_s = self.now_s if now_s is None else START_S + now_s

    async def learn(self):
        holding = await self.source.snapshot(SnapshotRequest(2, 0, MINUTE))
        self.recipe = holding.view.recipe
        return len(holding.ids)

    async def live(self, first=0):
        self.features, _ = await self.source.windows(60_000, FIRST + first, self.recipe)
        self.cause = " ".join(map(str, self.features.notes))
        return (window_numbers(self.features.ids, 60_000) - FIRST).tolist()

    def assert_as_one_file(self, text):
        (whole := self.folder / "whole.csv").write_text(text)
        expected = read_view(whole, ReadOptions(), LogOptions(), MINUTE, self.recipe)
        assert self.features.ids.texts() == expected.ids.texts()
        np.testing.assert_array_equal(self.features.values, expected.values)


@pytest.fixture
async def node(tmp_path, monkeypatch):
    """It has learnt on 40 minutes and a half."""
    monkeypatch.setattr(kept_logs, "_EVERY_S", 0)
    node = Node(tmp_path)
    node.write(HEADER + rows(0, 243), 2_430)
    assert await node.learn() == 40
    return node


@pytest.mark.parametrize("options", [{}, {"timezone": "UTC"}])
async def test_a_restart_after_the_log_was_emptied_forgets_neither_its_header_nor_its_windows(options, node):
    node.write(rows(243, 301), 3_010)
    await node.live()
    node.path.write_text("")
    node.write(rows(301, 320) if not options else rows(300, 320), 3_200)
    node.restart(**options)
    await node.live()
    node.assert_as_one_file(HEADER + rows(0, 320))
    assert await node.learn() == 53
    node.restart(**options)
    await node.live()
    node.assert_as_one_file(HEADER + rows(0, 320))


async def test_a_log_that_was_rotated_while_the_node_was_down_loses_no_row(node):
    node.write(rows(243, 280))
    (node.folder / "old").mkdir()
    node.path.rename(node.folder / "old" / "log.csv.1")
    node.write(HEADER + rows(280, 320), 3_200)
    node.restart()
    await node.live()
    node.assert_as_one_file(HEADER + rows(0, 320))
    assert await node.learn() == 53


@pytest.mark.parametrize("is_read_first", [False, True])
async def test_a_run_with_another_length_reads_the_files_that_were_rotated_away(is_read_first, node):
    for number, (first, stop) in enumerate([(243, 280), (280, 320)]):
        node.path.rename(node.folder / f"log.csv.{number}")
        os.utime(node.folder / f"log.csv.{number}", (number + 1, number + 1))
        node.write(HEADER + rows(first, stop), 10 * stop)
    node.restart()
    for stop in range(321, 323) if is_read_first else ():
        node.write(rows(stop - 1, stop), 10 * stop)
        await node.live()
    assert len((await node.source.snapshot(SnapshotRequest(2, 0, Period(120_000)))).ids) == 26


async def test_a_node_whose_folder_is_damaged_or_full_goes_on(node, caplog):
    next((node.folder / "state").iterdir()).write_bytes(b"junk" * 1_000)
    node.restart()
    node.write(rows(243, 280), 2_800)
    assert await node.live(40) == list(range(40, 46))
    assert caplog.text.count("Cannot keep") == 1


async def test_a_node_keeps_only_its_newest_windows_and_reads_older_ones_again_if_asked(node, monkeypatch):
    monkeypatch.setattr(log, "_KEPT_BYTES", 20 * 2 * 136)
    node.write(rows(243, 280), 2_800)
    assert await node.live(40) == list(range(40, 46))
    assert await node.live() == list(range(46))
    assert await node.learn() == 46
    node.path.write_text(rows(280, 283))
    node.restart()
    assert await node.learn() == 18


async def test_rows_a_month_ahead_are_named_and_hold_up_nothing(node):
    node.write(rows(243, 253, START_S + 30 * 86_400), 2_530)
    assert await node.live(40) == []
    assert "30.1 days ahead of its clock" in node.cause
    assert await node.learn() == 40
    node.write(rows(253, 280), 2_800)
    assert (await node.live(40), node.cause) == ([40, 42, 43, 44, 45], "")
    node.path.write_text(HEADER + rows(0, 300))
    node.now_s += 200
    assert await node.live(40) == list(range(40, 49))


async def test_a_node_says_why_it_has_no_vote(node):
    await node.live(40)
    assert node.cause == ""
    node.now_s += 600
    await node.live(40)
    assert "no row after the window of 2026-03-01T08:40:00Z" in node.cause
    node.write("time,a,b\n" + rows(300, 320), 3_200)
    await node.live(40)
    assert "no longer has the columns" in node.cause
    node.write(rows(680, 690), 3_300)
    await node.live(40)
    assert "60.0 min ahead of its clock" in node.cause
    assert "--timezone" in node.cause


async def test_the_log_is_not_read_while_no_window_can_have_closed(node, monkeypatch):
    await node.live(40)
    calls, call = [], NoChild.call
    monkeypatch.setattr(NoChild, "call", lambda self, work, what: calls.append(what) or call(self, work, what))
    node.write(rows(243, 244), 2_440)
    assert (await node.live(40), calls) == ([], [])
    node.write(rows(244, 247), 2_460)
    assert await node.live(40) == [40]


async def test_the_nodes_clock_closes_the_windows_of_a_log_that_is_written_on_change(tmp_path):
    node, seconds = Node(tmp_path), np.cumsum([0, 200, 630, 70, 1_000, 333, 500, 90, 777])
    lines = [f"door,{['off', 'on'][n % 2]},{datetime.fromtimestamp(START_S + s, UTC)}\n" for n, s in enumerate(seconds)]
    node.write("entity_id,state,last_changed\n" + "".join(lines), 3_610)
    assert await node.learn() == 60
    assert await node.source.check() == 'log.csv: time in "last_changed"; 1 feature: "door" (held)'
    node.now_s += 600
    assert (await node.live(60), node.cause) == (list(range(60, 70)), "")
    node.write(f"door,on,{datetime.fromtimestamp(START_S + 4_245, UTC)}\n", 4_325)
    assert await node.live(70) == [70, 71]
    assert node.features.values.ravel().tolist() == [0.25, 1]
    node.now_s += 5 * 1_000
    assert await node.live(72) == []
    assert "no row after" in node.cause


async def test_the_words_for_status_stay_the_same_while_failed_readings_go_on(node):
    for stop in (260, 290):
        node.write(rows(stop - 17, stop).replace(".5\n", "x?\n"))
        assert (await node.source.check(fresh=True)).endswith(
            "10 or more rows with a failed reading (first on line 245)"
        )


async def test_a_window_that_a_new_file_holds_the_end_of_counts_once(node):
    node.path.write_text(HEADER + rows(63, 243))
    await node.live()
    node.assert_as_one_file(HEADER + rows(0, 243))


async def test_failed_readings_in_windows_whose_file_is_gone_are_no_states(node):
    lines = rows(243, 300).splitlines(keepends=True)
    node.write("".join(line[:26] + "850,51.5\n" if n % 12 == 5 else line for n, line in enumerate(lines)), 3_000)
    await node.live()
    node.path.write_text(rows(300, 303))
    await node.learn()
    await node.live()
    assert np.nanmax(node.features.values[:, 0]) < 10
