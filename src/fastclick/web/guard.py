"""Stands before every route, so that a new one is closed unless it is named here."""

import hmac
import ipaddress
import time
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from fastclick.web.settings import Settings

SESSION_SECONDS = 14 * 24 * 3600
LARGEST_BODY = 64 << 10  # but for the chunks of an upload

_HEADERS = {
    # WebAssembly is for SHA-256: the browser's own cannot hash a file piece by piece.
    "Content-Security-Policy": "default-src 'none'; script-src 'self' 'wasm-unsafe-eval'; style-src 'self';"
    " img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
}


def cookie_name(request: Request) -> str:
    # Browsers share cookies among the ports of a host, and two servers must not sign each other out.
    return f"fastclick_{request.url.port or 0}"


def open_session(request: Request, response: Response, token: str) -> None:
    """The cookie is a signed time of expiry. It does not reveal the token, and a new token ends it."""
    value = _signed(str(int(time.time()) + SESSION_SECONDS), token)
    secure = request.headers.get("origin", "").startswith("https:") or request.url.scheme == "https"
    response.set_cookie(cookie_name(request), value, SESSION_SECONDS, httponly=True, samesite="strict", secure=secure)


def has_token(request: Request, token: str) -> bool:
    scheme, _, given = request.headers.get("authorization", "").partition(" ")
    return scheme.lower() == "bearer" and hmac.compare_digest(given.encode(), token.encode())


def _signed(expiry: str, token: str) -> str:
    return f"{expiry}.{hmac.new(token.encode(), f'session {expiry}'.encode(), 'sha256').hexdigest()}"


def _has_session(request: Request, token: str) -> bool:
    cookie = request.cookies.get(cookie_name(request), "")
    expiry = cookie.partition(".")[0]
    return hmac.compare_digest(cookie.encode(), _signed(expiry, token).encode()) and int(expiry) > time.time()


def _from_own_page(request: Request) -> bool:
    """SameSite is not enough: it counts other ports and subdomains as the same site."""
    if site := request.headers.get("sec-fetch-site"):
        return site == "same-origin"
    return request.headers.get("origin", "").partition("://")[2] == request.headers["host"]


class Guard:
    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app = app
        self._token = settings.token
        self._names = {"localhost", *(name.lower() for name in settings.host_names)}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                headers["Cache-Control"] = "no-cache" if scope["path"].startswith("/static/") else "no-store"
            await send(message)

        await (self._refusal(Request(scope)) or self._app)(scope, receive, send_with_headers)

    def _refusal(self, request: Request) -> Response | None:
        path, reads = request.scope["path"], request.method in ("GET", "HEAD")
        if not self._knows(request.headers.get("host", "")):
            return _refuse(421, "this server does not go by that name; `serve --allow-host NAME` adds one")
        if reads and (path == "/login" or path.startswith("/static/")):
            return None
        if not has_token(request, self._token):
            if not _has_session(request, self._token):
                if reads and not path.startswith("/api/") and "hx-request" not in request.headers:
                    return RedirectResponse("/login", 303)
                return _refuse(
                    401, "the token is wrong or missing", {"WWW-Authenticate": "Bearer", "HX-Redirect": "/login"}
                )
            if not reads and not _from_own_page(request):
                return _refuse(403, "a request from another site is refused")
        unbounded = "transfer-encoding" in request.headers
        if request.method != "PATCH" and (unbounded or int(request.headers.get("content-length", 0)) > LARGEST_BODY):
            return _refuse(413, f"a request must state its length, of {LARGEST_BODY:,} bytes at most")
        return None

    def _knows(self, host: str) -> bool:
        """A stranger's name can be made to point here (DNS rebinding). An address is nobody's name."""
        try:
            parts = urlsplit(f"//{host}")
            name, _ = parts.hostname or "", parts.port
            return name in self._names or bool(ipaddress.ip_address(name))
        except ValueError:
            return False


def _refuse(status: int, message: str, headers: dict[str, str] | None = None) -> Response:
    return JSONResponse({"error": message}, status, headers)
