import asyncio
import logging
from urllib.parse import urlsplit

import pytest
from aiohttp import web
from aiohttp.test_utils import make_mocked_request

from tests.coordinator.outlets.hub import open_hub
from treevote.coordinator.client import rotate_secret
from treevote.coordinator.outlets.serving import open_outlets
from treevote.coordinator.outlets.settings import OutletSettings, Site
from treevote.coordinator.outlets.tokens import Role, page_address, read_token
from treevote.coordinator.outlets.web.access import Access
from treevote.errors import InputError

READS = ["", "runs/1", "metrics", "api/status", "api/timeline", "api/changes"]
NAMING = {"cluster": 0, "name": "empty"}


async def test_nothing_is_served_without_the_right_token(tmp_path):
    async with open_hub(tmp_path, http="0") as hub:
        await hub.learn()
        await hub.service.name(0, "private")
        for token in (None, "", "wrong", "é", read_token(hub.state, Role.READER)[:-1]):
            for method, path in [*(("GET", path) for path in [*READS, "absent"]), ("POST", "api/session")]:
                reply = await hub.ask(method, path, token)
                assert (reply.status, "private" in await reply.text()) == (401, False), (token, path)
        assert [(await hub.ask("GET", path, Role.READER)).status for path in READS] == [200] * 5 + [204]
        assert {(hub.state / role.value).stat().st_mode & 0o777 for role in Role} == {0o600}
        (hub.state / Role.READER.value).write_text("\n")
        assert (await hub.ask("GET", "metrics", "")).status == 401


@pytest.mark.parametrize(
    ("options", "status"),
    [
        ({"role": None}, 401),
        ({"role": Role.READER}, 403),
        ({"headers": {"Origin": "http://elsewhere.example"}}, 403),
        ({"headers": {"Origin": "http://127.0.0.1:1"}}, 403),
        ({"headers": {"Origin": "null"}}, 403),
        ({"headers": {"Host": "elsewhere.example", "Origin": "http://elsewhere.example"}}, 403),
        ({"json": {"name": "x" * 5000}}, 413),
        ({"json": {"name": "x" * 5000}, "chunked": True}, 413),
        ({"json": {"cluster": "0"}}, 400),
        ({"json": None, "data": b'{"\xff": "\xff"}'}, 400),
    ],
)
async def test_a_change_that_is_refused_changes_nothing(options, status, tmp_path):
    async with open_hub(tmp_path, http="0") as hub:
        await hub.learn()
        for path, body in (("api/names", NAMING), ("api/runs", {"k": 2})):
            assert (await hub.ask("POST", path, **{"json": body} | options)).status == status
        assert ((await hub.service.states())[0], len(await hub.service.runs())) == (None, 1)


async def session_of(hub, role):
    (cookie,) = (await hub.ask("POST", "api/session", role)).cookies.values()
    assert (cookie["httponly"], cookie["samesite"]) == (True, "Lax")
    return {"Cookie": f"{cookie.key}={cookie.value}"}


async def test_a_session_has_its_tokens_rights_and_changes_things_only_from_the_page_itself(tmp_path):
    async with open_hub(tmp_path, http="0") as hub:
        await hub.learn()
        reader, operator = await session_of(hub, Role.READER), await session_of(hub, Role.OPERATOR)
        own = {"Origin": hub.url.rstrip("/")}
        for headers, status in ((reader | own, 403), (operator, 401), (operator | own, 204)):
            assert (await hub.ask("POST", "api/names", None, headers, json=NAMING)).status == status
        for headers, has_forms in ((reader, False), (operator, True)):
            assert ("<form" in await (await hub.ask("GET", "", None, headers)).text()) == has_forms


async def test_rotating_ends_both_tokens_and_every_session(tmp_path):
    async with open_hub(tmp_path, http="0") as hub:
        old, session = [read_token(hub.state, role) for role in Role], await session_of(hub, Role.OPERATOR)
        await asyncio.to_thread(rotate_secret, hub.state)
        assert [(await hub.ask("GET", "", token)).status for token in (*old, *Role)] == [401, 401, 200, 200]
        assert (await hub.ask("GET", "", None, session)).status == 401


async def test_no_token_reaches_the_log_even_from_a_malformed_request(tmp_path, caplog):
    caplog.set_level(logging.DEBUG)
    async with open_hub(tmp_path, http="0") as hub:
        token, url = read_token(hub.state, Role.OPERATOR), urlsplit(hub.url)
        for header in (f"Authorization : Bearer {token}", f"Authorization: Bearer {token}"):
            reader, writer = await asyncio.open_connection(url.hostname, url.port)
            writer.write(f"GET /?token={token} HTTP/1.1\r\nHost: localhost\r\n{header}\r\n\r\n".encode())
            await reader.readline()
            writer.close()
    assert "The page is at" in caplog.text
    assert token not in caplog.text


def test_behind_a_proxy_the_public_name_and_origin_are_let_in(tmp_path):
    site = OutletSettings.parse("0", "https://Fleet.example:443/treevote").site
    headers = {"Host": "fleet.example", "Origin": "https://fleet.example"}
    assert site.url.geturl() == "https://fleet.example/treevote/"
    Access(tmp_path, site).check_source(make_mocked_request("POST", "/", headers))
    with pytest.raises(web.HTTPForbidden):
        Access(tmp_path, Site(site.listen)).check_source(make_mocked_request("POST", "/", headers))


async def test_a_port_in_use_is_named_and_a_coordinator_that_has_stopped_has_no_page(tmp_path):
    async with open_hub(tmp_path, http="0") as hub:
        with pytest.raises(InputError, match=r"in use\. Choose another with --http"):
            async with open_outlets(hub.service, tmp_path, OutletSettings.parse(urlsplit(hub.url).netloc)):
                pass
    with pytest.raises(InputError, match="Start it with --http"):
        page_address(hub.state)
