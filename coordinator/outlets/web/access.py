"""Who may ask for what. Every request passes here before any route sees it."""

import hmac
import ipaddress
import socket
from pathlib import Path
from urllib.parse import urlsplit

from aiohttp import web

from treevote.coordinator.outlets.settings import Site
from treevote.coordinator.outlets.tokens import Role, read_token

MAX_BODY_BYTES = 4_096

_SESSION_S = 30 * 86_400


class Access:
    def __init__(self, state: Path, site: Site) -> None:
        self._state, self._url = state, site.url
        machine = socket.gethostname().lower()
        self._names = {"localhost", machine, f"{machine.partition('.')[0]}.local", site.listen.host.lower()}
        self._names.update([str(site.url.hostname)] if site.url else [])
        self._origin = site.url and f"{site.url.scheme}://{site.url.netloc}"

    def check_source(self, request: web.Request) -> None:
        """Refuse what another site's page could have sent, directly or by pointing its own name at this machine."""
        host = request.headers.get("Host", "")
        if not self._is_own(host):
            raise web.HTTPForbidden(text="This coordinator does not go by that host name. Give it with --http-url.")
        if request.headers.get("Origin") not in (None, f"http://{host}", self._origin):
            raise web.HTTPForbidden(text="The request comes from another site. Behind a proxy, give --http-url.")
        if (request.content_length or 0) > MAX_BODY_BYTES:
            raise web.HTTPRequestEntityTooLarge(MAX_BODY_BYTES, request.content_length or 0)

    def role_of(self, request: web.Request) -> Role | None:
        scheme, _, bearer = request.headers.get("Authorization", "").partition(" ")
        for role in Role:
            if not (token := read_token(self._state, role)):
                continue
            if scheme.lower() == "bearer":
                given, expected = bearer.strip(), token
            elif request.method in ("GET", "HEAD") or "Origin" in request.headers:
                given, expected = request.cookies.get(self._cookie_name(), ""), _derived(token, "session")
            else:
                break  # browsers name the origin of every change, so this one cannot be trusted with a cookie
            if hmac.compare_digest(given.encode(errors="replace"), expected.encode()):
                return role
        return None

    def sign_in(self, request: web.Request, role: Role) -> web.Response:
        response = web.Response(status=204)
        response.set_cookie(
            self._cookie_name(),
            _derived(read_token(self._state, role), "session"),
            max_age=_SESSION_S,
            httponly=True,
            samesite="Lax",
            secure=request.headers.get("Origin", "").startswith("https:"),
        )
        return response

    def _cookie_name(self) -> str:
        """Browsers share cookies between ports, so each coordinator on a machine needs a name of its own."""
        return f"treevote-{_derived(read_token(self._state, Role.OPERATOR), 'name')[:8]}"

    def _is_own(self, host: str) -> bool:
        """A number cannot be made to point elsewhere, so any will do."""
        try:
            name = (urlsplit(f"//{host}").hostname or "").removesuffix(".")
            return name in self._names or ipaddress.ip_address(name) is not None
        except ValueError:
            return False


def _derived(token: str, purpose: str) -> str:
    return hmac.new(token.encode(), purpose.encode(), "sha256").hexdigest()
