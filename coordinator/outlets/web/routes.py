"""What each address answers, once `access` has let the request in."""

import asyncio
from itertools import islice
from typing import Annotated, TypeVar

import msgspec
from aiohttp import web

from treevote.coordinator.outlets.tokens import Role
from treevote.coordinator.outlets.web.access import Access
from treevote.coordinator.outlets.web.forms import Lesson, LiveForm, Naming, RunForm
from treevote.coordinator.outlets.web.metrics import CONTENT_TYPE, FleetMetrics
from treevote.coordinator.outlets.web.page import live_page, why_part
from treevote.coordinator.outlets.web.watch import Watch
from treevote.coordinator.service import OperatorService
from treevote.coordinator.status import RunRequest
from treevote.errors import InputError, TreevoteError
from treevote.files.logs.options import moment_ms_of
from treevote.progress import ignore
from treevote.report.findings import Findings
from treevote.report.page import render_report
from treevote.wire.tasks import start_task

PATIENCE_S = 10.0  # for a browser to send a body or take a piece of a reply, and for a change to wait for

_WINDOWS_A_PIECE = 1_000
_WHOLE_NUMBER = Annotated[int, msgspec.Meta(gt=-(2**53), lt=2**53)]

Body = TypeVar("Body")


class Routes:
    def __init__(self, service: OperatorService, access: Access, watch: Watch) -> None:
        self._service, self._access, self._watch = service, access, watch
        self._run: asyncio.Task[None] | None = None
        self._failure = 0, ""  # how many runs had ended when the page's own failed, and why it did
        self._drawing = asyncio.Lock()  # however many browsers there are, they take one thread from the runs

    def table(self) -> list[web.RouteDef]:
        return [
            web.get("/", self._page),
            web.get(r"/runs/{number:[0-9]{1,15}}", self._report),
            web.get("/why", self._why),
            web.get("/metrics", self._metrics),
            web.get("/api/status", self._status),
            web.get("/api/timeline", self._timeline, allow_head=False),
            web.get("/api/changes", self._changes),
            web.post("/api/session", self._sign_in),
            web.post("/api/names", self._name),
            web.get("/api/examples", self._examples),
            web.post("/api/examples", self._teach),
            web.post("/api/examples/forget", self._forget),
            web.post("/api/runs", self._start_run),
            web.post("/api/live", self._use),
        ]

    async def close(self) -> None:
        if self._run:
            self._run.cancel()
            await asyncio.wait([self._run])

    async def _page(self, request: web.Request) -> web.Response:
        can_change = self._access.role_of(request) is Role.OPERATOR
        n_ended, failure = self._failure
        failure = failure if n_ended == sum(self._watch.n_runs.values()) else ""
        span, until_ms = request.query.get("span"), _whole_number(request, "until")
        async with self._drawing:
            return _html(await live_page(self._service, self._watch, span, until_ms, can_change, failure))

    async def _why(self, request: web.Request) -> web.Response:
        since_ms, until_ms = (_whole_number(request, key) or 0 for key in ("since", "until"))
        return _html(await why_part(self._service, since_ms, until_ms))

    async def _report(self, request: web.Request) -> web.Response:
        number = int(request.match_info["number"])
        async with self._drawing:
            try:
                outcome = await self._service.outcome(number)
            except InputError as error:
                raise web.HTTPNotFound(text=str(error)) from None
            return _html(await asyncio.to_thread(render_report, Findings(outcome, description=f"Run {number}")))

    async def _metrics(self, _: web.Request) -> web.Response:
        status, states = await self._service.status(probe=False), await self._service.states()
        metrics = FleetMetrics(status, states, await self._service.links(), self._watch)
        return web.Response(body=metrics.text(), headers={"Content-Type": CONTENT_TYPE})

    async def _status(self, _: web.Request) -> web.Response:
        return _json(await self._service.status(probe=False))

    async def _examples(self, _: web.Request) -> web.Response:
        return _json({"examples": [Lesson.fields_of(each) for each in await self._service.examples()]})

    async def _timeline(self, request: web.Request) -> web.StreamResponse:
        """Sent in pieces, so that years of windows are never held as text."""
        query = request.query
        since_ms, until_ms = (moment_ms_of(query[key], key) if key in query else None for key in ("since", "until"))
        windows = iter(await self._service.timeline(since_ms, until_ms))
        response, comma = web.StreamResponse(headers={"Content-Type": "application/json"}), b""
        await response.prepare(request)
        await response.write(b'{"windows":[')
        while piece := [window.summary() for window in islice(windows, _WINDOWS_A_PIECE)]:
            async with asyncio.timeout(PATIENCE_S):
                await response.write(comma + msgspec.json.encode(piece)[1:-1])
            await asyncio.sleep(0)  # a quick reader would otherwise keep the loop to itself
            comma = b","
        await response.write_eof(b"]}")
        return response

    async def _changes(self, request: web.Request) -> web.Response:
        """Answers once something has happened since the page was drawn. A browser that does not ask costs nothing."""
        await self._watch.change(_whole_number(request, "after"), PATIENCE_S)
        return web.Response(status=204)

    async def _sign_in(self, request: web.Request) -> web.Response:
        return self._access.sign_in(request, self._access.role_of(request) or Role.READER)

    async def _name(self, request: web.Request) -> web.Response:
        naming = await self._change(request, Naming)
        await self._service.name(naming.cluster, naming.name)
        return web.Response(status=204)

    async def _teach(self, request: web.Request) -> web.Response:
        await self._service.teach((await self._change(request, Lesson)).example())
        return web.Response(status=204)

    async def _forget(self, request: web.Request) -> web.Response:
        example = (await self._change(request, Lesson)).example()
        await self._service.forget(example.name, example.since_ms, example.until_ms)
        return web.Response(status=204)

    async def _use(self, request: web.Request) -> web.Response:
        await self._service.use((await self._change(request, LiveForm)).use)
        return web.Response(status=204)

    async def _start_run(self, request: web.Request) -> web.Response:
        run = (await self._change(request, RunForm)).request(await self._service.queue.last_request())
        if self._run and not self._run.done():
            raise web.HTTPConflict(text="The last run that was started here has not ended yet.")
        self._run, self._failure = start_task(self._conduct(run)), (0, "")
        return web.Response(status=202)

    async def _conduct(self, run: RunRequest) -> None:
        try:
            await self._service.queue.stored_run(run, ignore)
        except TreevoteError as error:
            self._failure, self._watch.progress = (sum(self._watch.n_runs.values()), str(error)), ""
            self._watch.wake()

    async def _change(self, request: web.Request, kind: type[Body]) -> Body:
        if self._access.role_of(request) is not Role.OPERATOR:
            raise web.HTTPForbidden(text="This token is read-only. `treevote page` prints the operator's address.")
        async with asyncio.timeout(PATIENCE_S):
            return msgspec.json.decode(await request.read() or b"{}", type=kind)


def _whole_number(request: web.Request, key: str) -> int | None:
    return msgspec.json.decode(request.query[key], type=_WHOLE_NUMBER) if key in request.query else None


def _json(value: object) -> web.Response:
    return web.Response(body=msgspec.json.encode(value), content_type="application/json")


def _html(page: str) -> web.Response:
    return web.Response(text=page, content_type="text/html")
