"""The words of an unexpected error may quote a measurement, so they stay in the node's own log."""

import asyncio
from unittest.mock import AsyncMock, patch

import pytest

from tests.coordinator.live.live_fleet import WINDOW_S, on_three_nodes, request
from treevote.protocol.steps.roll_call import RollCall

ERROR = ValueError("could not convert 21.734")


def assert_withheld(heard, caplog):
    assert "raised ValueError" in heard
    assert "21.734" not in heard
    assert "21.734" in caplog.text


@pytest.mark.parametrize("method", ["check", "snapshot", "windows"])
def test_a_sources_error_stays_on_the_node(method, caplog):
    @on_three_nodes
    async def story(fleet):
        setattr(fleet.sources["a"], method, AsyncMock(side_effect=ERROR))
        await asyncio.sleep(3 * WINDOW_S)
        status = await fleet.status()
        assert_withheld(repr([status, (await fleet.run(request(live=False))).excluded]), caplog)

    story()
    assert sum(bool(record.exc_info) for record in caplog.records) == 1


def test_an_error_in_a_query_stays_on_the_node(caplog):
    value, errors = RollCall.value, [ERROR]

    def fail_once(query, context):
        if errors:
            raise errors.pop()
        return value(query, context)

    @on_three_nodes
    async def story(fleet):
        with patch.object(RollCall, "value", fail_once):
            assert_withheld(repr((await fleet.run(request(live=False))).excluded), caplog)

    story()
