"""The HTTP server: where it listens, what guards every route, and what every reply carries."""

import logging
import os
import socket
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

import msgspec
from aiohttp import web
from aiohttp.http import HttpProcessingError
from aiohttp.typedefs import Handler, Middleware

from treevote.coordinator.outlets.settings import Site
from treevote.coordinator.outlets.tokens import ADDRESS_FILE, make_tokens
from treevote.coordinator.outlets.web.access import MAX_BODY_BYTES, Access
from treevote.coordinator.outlets.web.page import SCRIPT_DIGEST, sign_in_page
from treevote.coordinator.outlets.web.routes import Routes
from treevote.coordinator.outlets.web.watch import Watch
from treevote.coordinator.service import OperatorService
from treevote.errors import InputError, Option, RunError
from treevote.runtime.state_folder import write_secret
from treevote.wire.address import Address

_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": f"default-src 'none'; script-src 'sha256-{SCRIPT_DIGEST}'; style-src 'unsafe-inline'; "
    "connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_KEEPALIVE_S = 75.0
_STOP_S = 0.5

log = logging.getLogger(__name__)
# aiohttp quotes a malformed request, which may hold a token, and reports each browser that goes away.
_library_log = log.getChild("aiohttp")
_library_log.addFilter(
    lambda record: not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError | ConnectionError))
)


@asynccontextmanager
async def serve_site(service: OperatorService, state: Path, site: Site) -> AsyncIterator[None]:
    make_tokens(state)
    access, watch = Access(state, site), Watch(service)
    routes = Routes(service, access, watch)
    app = web.Application(middlewares=[_guard(access)], client_max_size=MAX_BODY_BYTES)
    app.add_routes(routes.table())
    app.on_response_prepare.append(_add_headers)
    runner = web.AppRunner(
        app,
        access_log=None,
        logger=_library_log,
        auto_decompress=False,
        keepalive_timeout=_KEEPALIVE_S,
        shutdown_timeout=_STOP_S,
    )
    async with AsyncExitStack() as stack:
        stack.callback(service.events.subscribe(watch.hear))
        stack.push_async_callback(routes.close)
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        stack.callback(watch.wake)
        try:
            await web.TCPSite(runner, site.listen.host, site.listen.port).start()
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
            raise InputError(
                "Cannot serve the page on {address}: {cause}. Choose another with {option}.",
                address=site.listen,
                cause=cause,
                option=Option("http"),
            ) from None
        host = socket.gethostname() if site.listen.is_everywhere else site.listen.host
        address = site.url.geturl() if site.url else f"http://{Address(host, runner.addresses[0][1])}/"
        write_secret(state / ADDRESS_FILE, address)
        stack.callback((state / ADDRESS_FILE).unlink, missing_ok=True)
        log.info("The page is at %s. `treevote page` prints the address that signs you in.", address)
        yield


def _guard(access: Access) -> Middleware:
    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        access.check_source(request)
        if access.role_of(request) is None:
            is_page = request.path == "/"
            raise web.HTTPUnauthorized(
                text=sign_in_page() if is_page else "Sign in with the address from `treevote page`, or send a token.",
                content_type="text/html" if is_page else "text/plain",
                headers={"WWW-Authenticate": "Bearer"},
            )
        try:
            return await handler(request)
        except (InputError, msgspec.DecodeError, UnicodeError) as error:
            raise web.HTTPBadRequest(text=str(error)) from None
        except RunError as error:
            raise web.HTTPServiceUnavailable(text=str(error)) from None
        except TimeoutError:
            # Closing would wait to send what a stalled browser does not take.
            if request.transport:
                request.transport.abort()
            raise web.HTTPRequestTimeout from None

    return guard


async def _add_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)
