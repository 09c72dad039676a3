"""Starting and stopping the outlets. Each one's library is loaded only if it is asked for."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from pathlib import Path

from treevote.coordinator.outlets.settings import OutletSettings
from treevote.coordinator.outlets.tokens import ADDRESS_FILE, replace_tokens
from treevote.coordinator.service import OperatorService


@asynccontextmanager
async def open_outlets(service: OperatorService, state: Path, settings: OutletSettings) -> AsyncIterator[None]:
    """The caller owns the folder `state`."""
    (state / ADDRESS_FILE).unlink(missing_ok=True)  # a coordinator that was killed leaves it
    service.on_rotate = partial(replace_tokens, state)
    async with AsyncExitStack() as outlets:
        if settings.site:
            from treevote.coordinator.outlets.web.server import serve_site

            await outlets.enter_async_context(serve_site(service, state, settings.site))
        if settings.broker:
            from treevote.coordinator.outlets.mqtt import publishing

            await outlets.enter_async_context(publishing(service, state, settings.broker))
        yield
