import asyncio
import os
import resource
import signal
from types import SimpleNamespace

import pytest

from tests.coordinator.outlets.peers import until
from treevote.node.sources.record import MAX_MESSAGE_BYTES, MAX_WAITING_BYTES, Record
from treevote.node.sources.recorded import feed_of

NOON_S = 1773489600  # 2026-03-14T12:00:00Z
DAY_S = 86_400


@pytest.fixture
def now():
    return SimpleNamespace(s=NOON_S)


@pytest.fixture
def record(tmp_path, now):
    return Record(tmp_path / "record", 90 * DAY_S, lambda: now.s)


def text_of(record):
    return "".join(path.read_text() for path in sorted(record.pattern.parent.glob("*.log")))


def messages_of(record):
    return [line[25:] for line in text_of(record).splitlines()]


async def recorded(record, n_lines):
    await until(lambda: asyncio.sleep(0, len(messages_of(record)) >= n_lines))
    return messages_of(record)


async def test_a_message_is_one_dated_line_whatever_it_holds(record):
    record.add(b'{\n\t"a": 1\r\n}')
    record.add(b"a=\xff\x00\n2026-01-01T00:00:00Z b=2")
    record.add(b" \r")
    record.add(b"9" * (MAX_MESSAGE_BYTES + 1))
    await record.write()
    assert text_of(record) == (
        '2026-03-14T12:00:00.000Z {  "a": 1  }\n2026-03-14T12:00:00.000Z a=\ufffd  2026-01-01T00:00:00Z b=2\n'
    )


@pytest.mark.parametrize("keep_s", [600, 10 * DAY_S, 90 * DAY_S])
async def test_all_that_is_younger_than_keep_stays_and_at_most_a_tenth_more(keep_s, tmp_path, now):
    record = Record(tmp_path, keep_s, lambda: now.s)
    (tmp_path / "imported.log").touch()
    for step in range(140):
        now.s = NOON_S + step * keep_s / 100
        record.add(str(step).encode())
        await record.write()
        os.utime(max(tmp_path.glob("2*.log")), (now.s, now.s))
        assert min(step + 1, 101) <= len(messages_of(record)) <= 111
    now.s += 2 * keep_s
    await record.write()
    assert [path.name for path in tmp_path.iterdir()] == ["imported.log"]


async def test_half_a_line_from_a_power_cut_never_becomes_a_reading(record):
    record.add(b"co2=611")
    record.add(b"co2=612")
    await record.write()
    (path,) = record.pattern.parent.iterdir()
    os.truncate(path, path.stat().st_size - 2)
    record.add(b"co2=613")
    await record.write()
    assert messages_of(record) == ["co2=611", "co2=613"]


async def test_a_full_disk_is_named_and_what_came_meanwhile_is_stored_later_with_its_own_time(record, now):
    limit, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (50, limit[1]))
    try:
        for value in range(3):
            record.add(f"a={value}".encode())
            await record.write()
            now.s += 1
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limit)
        signal.signal(signal.SIGXFSZ, handler)
    assert "No space left on device" in str(record.problem)
    await record.write()
    assert record.problem is None
    assert text_of(record) == "".join(f"2026-03-14T12:00:0{value}.000Z a={value}\n" for value in range(3))


async def test_what_waits_for_the_disk_is_bounded(record):
    for _ in range(200):
        record.add(b"9" * 50_000)
    await record.write()
    assert len(text_of(record)) < MAX_WAITING_BYTES + MAX_MESSAGE_BYTES


async def test_a_named_pipe_is_read_by_lines_and_opened_again_when_its_writer_restarts(record, tmp_path):
    os.mkfifo(path := tmp_path / "pipe")
    feed = feed_of(str(path), record, None, None)
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(each.serve()) for each in (record, feed)]
        await asyncio.to_thread(path.write_bytes, b"a=1\r\n" + b"9" * 300_000 + b"\na=2\na=")
        await until(lambda: asyncio.sleep(0, feed.problem))
        await asyncio.to_thread(path.write_bytes, b"a=3\n")
        assert await recorded(record, 3) == ["a=1", "a=2", "a=3"]
        for task in tasks:
            task.cancel()


async def test_the_line_that_a_serial_port_was_in_the_middle_of_is_left_out(record):
    device, port = os.openpty()
    os.write(device, b"1.3,40\n21.4,41\n")
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(each.serve()) for each in (record, feed_of(os.ttyname(port), record, None, None))]
        assert await recorded(record, 1) == ["21.4,41"]
        for task in tasks:
            task.cancel()
    os.close(device)
    os.close(port)
