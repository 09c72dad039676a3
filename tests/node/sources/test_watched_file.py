import asyncio
import sys

import pytest

from treevote.errors import InputError
from treevote.node.sources import watched_file
from treevote.node.sources.watched_file import Patience, Watched

EAGER = Patience(quiet_s=0, unended_s=60, held_s=60, poll_s=0)


class Reader:
    def __init__(self, path):
        self.path, self.texts = path, []

    async def __call__(self):
        self.texts.append(self.path.read_text())
        if "bad" in self.texts[-1]:
            raise InputError("it is bad")
        return self.texts[-1]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "labels.csv"


@pytest.fixture
def found_unfinished(monkeypatch):
    """Set once a file has been looked at and judged not to be whole."""
    event, looks_whole = asyncio.Event(), Watched._looks_whole

    async def spy(self, still_s):
        whole = await looks_whole(self, still_s)
        if not whole:
            event.set()
        return whole

    monkeypatch.setattr(watched_file.Watched, "_looks_whole", spy)
    return event


async def test_a_file_is_read_again_only_when_it_or_the_key_has_changed(path):
    watched, read = Watched(path, EAGER), Reader(path)
    path.write_text("1\n")
    assert [await watched.get(read), await watched.get(read)] == ["1\n", "1\n"]
    path.write_text("22\n")
    assert [await watched.get(read), await watched.get(read, "seed 1")] == ["22\n", "22\n"]
    assert read.texts == ["1\n", "22\n", "22\n"]


async def test_a_failure_is_remembered_until_a_run_asks_or_the_file_is_mended(path):
    watched, read = Watched(path, EAGER), Reader(path)
    with pytest.raises(InputError, match="no such file"):
        await watched.get(read)
    path.write_text("bad\n")
    for retry in (False, False, True):
        with pytest.raises(InputError, match="it is bad"):
            await watched.get(read, retry=retry)
    path.write_text("1\n")
    await watched.get(read)
    assert read.texts == ["bad\n", "bad\n", "1\n"]


async def test_a_file_that_stops_in_the_middle_of_a_line_is_waited_for(path, found_unfinished):
    path.write_text("a,1\nb,1")
    getting = asyncio.create_task(Watched(path, EAGER).get(Reader(path)))
    await asyncio.wait_for(found_unfinished.wait(), 30)
    path.write_text("a,1\nb,12\n")
    assert await getting == "a,1\nb,12\n"


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux shows who has a file open")
async def test_a_file_that_its_writer_still_holds_is_waited_for(path, found_unfinished):
    with path.open("w") as file:
        print("a,1", file=file, flush=True)
        getting = asyncio.create_task(Watched(path, EAGER).get(Reader(path)))
        await asyncio.wait_for(found_unfinished.wait(), 30)
        print("b,2", file=file)
    assert await getting == "a,1\nb,2\n"


async def test_a_file_that_changes_while_it_is_read_is_read_again(path):
    async def read():
        text = path.read_text()
        if text == "a,1\n":
            path.write_text("a,1\nb,2\n")
        return text

    path.write_text("a,1\n")
    assert await Watched(path, EAGER).get(read) == "a,1\nb,2\n"


async def test_a_file_that_never_settles_is_given_up_on(path):
    path.write_text("a,1\n")
    with pytest.raises(InputError, match="still being written"):
        await Watched(path, Patience(quiet_s=60, held_s=60, limit_s=0.01, poll_s=0)).get(Reader(path))


@pytest.mark.parametrize(
    ("name", "is_whole"), [("a.jsonl", False), ("a.dat", False), ("labels", False), ("a.csv.gz", True), ("a.npy", True)]
)
async def test_any_text_file_needs_an_end_to_its_last_line(name, is_whole, tmp_path):
    (tmp_path / name).write_text("1\n2")
    assert await Watched(tmp_path / name, EAGER)._looks_whole(0) == is_whole
