import asyncio
import html
import re
import socket
from unittest.mock import Mock
from urllib.parse import urlsplit

import msgspec
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.coordinator.outlets.hub import WINDOW_MS, open_hub
from tests.coordinator.outlets.peers import until
from tests.fleets import made_ensemble, sources_of
from treevote.coordinator.events import RunEnded
from treevote.coordinator.outlets.tokens import Role, read_token
from treevote.coordinator.outlets.web import routes
from treevote.coordinator.outlets.web.forms import RunForm
from treevote.coordinator.outlets.web.watch import Watch
from treevote.coordinator.status import RunRequest, Why
from treevote.coordinator.topology.plan import Topology
from treevote.errors import RunError
from treevote.progress import ignore
from treevote.protocol.job import Options, Period
from treevote.views.decision import UNFAMILIAR


async def scraped(hub):
    families = text_string_to_metric_families(await (await hub.ask("GET", "metrics", Role.READER)).text())
    return {(each.name, *each.labels.values()): each.value for family in families for each in family.samples}


async def run_from_the_page(hub, **form):
    ended = asyncio.Event()
    unsubscribe = hub.service.events.subscribe(lambda event: isinstance(event, RunEnded) and ended.set())
    assert (await hub.ask("POST", "api/runs", json=form)).status == 202
    await ended.wait()
    unsubscribe()


async def test_runs_from_the_page_are_stored_reported_and_counted(tmp_path):
    async with open_hub(tmp_path, sources_of(made_ensemble(3)), http="0") as hub:
        assert "3 of 3 nodes ready" in await (await hub.ask("GET", "")).text()
        await run_from_the_page(hub, k=4)
        await run_from_the_page(hub, window="5min")  # these nodes have no logs
        assert "4 clusters of 300 objects, from 3 nodes" in await (await hub.ask("GET", "runs/1")).text()
        assert [(await hub.ask("GET", f"runs/{number}")).status for number in (2, 3)] == [404, 404]
        metrics, traffic = await scraped(hub), (await hub.service.outcome(1)).traffic
        assert metrics["treevote_runs_total", "finished"] == metrics["treevote_runs_total", "failed"] == 1
        assert (metrics["treevote_last_run_failed",], metrics["treevote_nodes", "ready"]) == (1, 3)
        assert metrics["treevote_run_bytes_total",] == traffic.total_bytes
        assert sum(metrics["treevote_node_last_run_bytes", name] for name in "abc") == traffic.total_bytes


@pytest.mark.parametrize("form", [{"k": 0}, {"live": True}, {"window": "soon"}, {"window": "1h", "since": "then"}])
async def test_a_wrong_form_starts_no_run(form, tmp_path):
    async with open_hub(tmp_path, http="0") as hub:
        assert ((await hub.ask("POST", "api/runs", json=form)).status, await hub.service.runs()) == (400, [])


def test_the_form_as_it_is_offered_repeats_the_last_run():
    options = Options(k=4, seed=7, weights={"a": 2}, deliver=True, explain=True, period=Period(5_000, 1772352000000))
    last = RunRequest(options, Topology(kind="star"), min_nodes=2, timeout_s=3600.0, live=True)
    assert msgspec.to_builtins(RunForm.of(last).request(last)) == msgspec.to_builtins(last)


async def test_the_metrics_follow_the_current_state(tmp_path):
    async with open_hub(tmp_path, http="0") as hub:
        await hub.learn()
        await hub.decide(UNFAMILIAR)
        await hub.decide(1, confidence=0.6)
        await hub.service.name(1, 'a "b" \\')
        metrics = await scraped(hub)
        states = {key[1:]: value for key, value in metrics.items() if key[0] == "treevote_state"}
        assert states == {("", "0"): 0, ('a "b" \\', "1"): 1, ("", "2"): 0}
        assert (metrics["treevote_state_confidence_ratio",], metrics["treevote_unfamiliar_ratio",]) == (0.6, 0.5)
        assert (metrics["treevote_windows_total",], metrics["treevote_unfamiliar_windows_total",]) == (3, 1)


async def test_a_node_that_is_out_of_touch_is_down_and_no_label_is_one_that_prometheus_targets_have(tmp_path):
    async with open_hub(tmp_path, sources_of(made_ensemble(2)), http="0") as hub:
        await hub.learn()
        await hub.fleet.stop("b")
        await hub.fleet.until(lambda roster: roster.n_online == 1)
        metrics = await scraped(hub)
        assert (metrics["treevote_node_up", "a"], metrics["treevote_node_up", "b"]) == (1, 0)
        assert not re.search(r"[{,](cluster|job|instance)=", await (await hub.ask("GET", "metrics")).text())


async def test_the_timeline_is_served_whole_or_between_two_times(tmp_path):
    async with open_hub(tmp_path, http="0") as hub:
        await hub.learn([0, 1, 2] * 900)
        windows = (await (await hub.ask("GET", "api/timeline")).json())["windows"]
        assert [window["cluster"] for window in windows] == [0, 1, 2] * 900
        some = await hub.ask("GET", "api/timeline", params={"since": windows[5]["id"], "until": windows[7]["id"]})
        assert await some.json() == {"windows": windows[5:7]}
        assert (await hub.ask("GET", "api/timeline?since=then")).status == 400


async def test_a_fleet_that_has_gone_quiet_is_not_shown_as_current(tmp_path):
    async with open_hub(tmp_path, http="0") as hub:
        await hub.learn()
        assert "No window has been decided for" in await (await hub.ask("GET", "")).text()
        for _ in range(3_600_000 // WINDOW_MS):
            await hub.decide(1)
        assert "Current state" in await (await hub.ask("GET", "")).text()


@pytest.mark.slow
async def test_a_stalled_reader_holds_up_no_run_and_is_dropped(tmp_path, monkeypatch):
    monkeypatch.setattr(routes, "PATIENCE_S", 1)
    async with open_hub(tmp_path, sources_of(made_ensemble(3)), http="0") as hub:
        await hub.learn([0, 1] * 50_000)
        url, token = urlsplit(hub.url), read_token(hub.state, Role.READER)
        with socket.socket() as stalled:
            stalled.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
            stalled.connect((url.hostname, url.port))
            stalled.send(
                f"GET /api/timeline HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {token}\r\n\r\n".encode()
            )
            stalled.setblocking(False)
            assert await asyncio.get_running_loop().sock_recv(stalled, 12) == b"HTTP/1.1 200"
            assert len((await hub.fleet.run(Options(k=4))).clusters) == 4

            async def is_dropped():
                try:
                    stalled.send(b"\r\n")
                except ConnectionError:
                    return True
                return False

            await until(is_dropped)


async def test_the_kept_timeline_is_the_stored_one_after_new_windows_and_after_old_ones_change(tmp_path):
    async with open_hub(tmp_path) as hub:
        watch = Watch(hub.service)
        hub.service.events.subscribe(watch.hear)
        await hub.learn([0, 1, 2] * 9)
        first_ms = int((await hub.service.timeline()).starts_ms[0])
        changes = [hub.decide(1), hub.decide(2), hub.service.name(1, "busy"), hub.learn([2, 0, 1] * 9), hub.decide(0)]
        for skipped, change in zip((3, 4, 0, 0, 1), changes, strict=True):
            await change
            since_ms = first_ms + skipped * WINDOW_MS
            kept = await watch.timeline(since_ms, await hub.service.current())
            assert list(kept) == list(await hub.service.timeline(since_ms))


async def test_the_page_and_a_metric_give_the_cause_of_a_stall(tmp_path):
    async with open_hub(tmp_path, sources_of(made_ensemble(3)), http="0") as hub:
        await hub.learn()
        await hub.fleet.stop("b")
        await hub.fleet.until(lambda roster: roster.n_online == 2)
        (stall,) = [each for each in (await hub.service.status(probe=False)).stalls if each.node == "b"]
        assert (await scraped(hub))["treevote_stall", "offline", "b"] == 1
        assert stall.words in html.unescape(await (await hub.ask("GET", "")).text())


async def test_examples_are_taught_listed_and_forgotten_by_the_operator_alone(tmp_path):
    lesson = {"name": "<i>x</i>", "since": "2026-03-02T10:00:00.000Z", "until": "2026-03-02T11:00:00.000Z"}
    async with open_hub(tmp_path, http="0") as hub:
        await hub.learn()
        await hub.learn(held_back="It would lose <i>x</i>.")
        for path, body in (("examples", lesson), ("examples/forget", lesson), ("live", {"use": 2})):
            assert (await hub.ask("POST", f"api/{path}", Role.READER, json=body)).status == 403
        for wrong in ({"name": ""}, {"since": "then"}, {"until": lesson["since"]}):
            assert (await hub.ask("POST", "api/examples", json=lesson | wrong)).status == 400
        assert (await hub.ask("POST", "api/live", json={"use": 9})).status == 400
        assert (await hub.ask("POST", "api/examples", json=lesson)).status == 204
        assert await (await hub.ask("GET", "api/examples", Role.READER)).json() == {"examples": [lesson]}
        page = await (await hub.ask("GET", "", Role.READER)).text()
        assert ("&lt;i&gt;x" in page, "<i>x" in page, "<form" in page) == (True, False, False)
        assert (await scraped(hub))["treevote_run_held_back",] == 1
        assert (await hub.ask("POST", "api/examples/forget", json=lesson)).status == 204
        assert await hub.service.examples() == []


@pytest.mark.parametrize("path", ["?until=1", "?until=-5&span=366d", "?span=soon", "why?since=0&until=9", "why"])
async def test_a_time_with_no_windows_is_no_error(path, tmp_path):
    async with open_hub(tmp_path, http="0") as hub:
        assert (await hub.ask("GET", path)).status == 200
        await hub.learn()
        assert (await hub.ask("GET", path)).status == 200


async def test_a_window_is_explained_by_each_nodes_vote_and_states_with_one_name_are_one(tmp_path):
    async with open_hub(tmp_path, http="0") as hub:
        await hub.learn([0, 1, 2])
        for number, name in enumerate(["<i>empty", "busy", "busy"]):
            await hub.service.name(number, name)
        window = await hub.service.current()
        hub.service.why = lambda _: asyncio.sleep(0, Why(window, ["a", "b"], {"<i>c": 0}, ["d"], ["e"]))
        for path in ("", f"why?since={window.start_ms}&until={window.start_ms + WINDOW_MS}"):
            page = await (await hub.ask("GET", path)).text()
            words = " ".join(html.unescape(re.sub("<.*?>", "", page)).split())
            assert "For: a and b Against, for <i>empty: <i>c Unfamiliar: d No vote: e" in words
        assert (await (await hub.ask("GET", "")).text()).count('<div class="caption">') == 2
        states = [value for key, value in (await scraped(hub)).items() if key[0] == "treevote_state"]
        assert states == [0, 1, 1]


@pytest.mark.parametrize("first_to_fail", ["begin_run", "finish_run"])
async def test_a_run_that_meets_a_full_disk_fails_with_that_cause_and_counts_as_failed(first_to_fail, tmp_path):
    async with open_hub(tmp_path, sources_of(made_ensemble(3)), http="0") as hub:
        store = hub.fleet.coordinator.store

        def full(*_):
            store.fail_unfinished_runs = full
            raise RunError("The disk is full.")

        await run_from_the_page(hub)
        setattr(store, first_to_fail, full)
        with pytest.raises(RunError, match="disk is full"):
            await hub.service.queue.stored_run(RunRequest(Options(), Topology()), ignore)
        metrics = await scraped(hub)
        assert [metrics["treevote_runs_total", result] for result in ("finished", "failed")] == [1, 1]


async def test_the_page_and_the_metrics_decode_a_stored_run_once(tmp_path):
    async with open_hub(tmp_path, http="0") as hub:
        await hub.learn()
        store = hub.fleet.coordinator.store
        store.outcome = Mock(wraps=store.outcome)
        for path in ("", "metrics", ""):
            assert (await hub.ask("GET", path)).status == 200
        assert store.outcome.call_count == 1
