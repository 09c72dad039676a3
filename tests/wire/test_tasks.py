import asyncio

from treevote.wire.tasks import Tasks


async def fail(error):
    raise error


async def test_a_task_that_dies_is_logged_at_once_unless_its_error_was_expected(caplog):
    tasks = Tasks()
    held = [tasks.start(fail(error), KeyError) for error in (KeyError(), OSError())]
    held.append(tasks.start(asyncio.Event().wait()))
    await asyncio.wait(held[:2])
    assert len(tasks) == 1
    await tasks.close()
    assert (len(tasks), held[2].cancelled()) == (0, True)
    assert [(each.message, each.exc_info[0]) for each in caplog.records] == [("fail broke down.", OSError)]
