"""What every request passes before any route sees it. A route is closed unless it is named here as open."""

import asyncio
from collections import Counter
from collections.abc import Collection
from urllib.parse import quote, urlencode

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from agentcore.errors import StoreError
from agentcore.runtime.engine import log
from agentcore.server import limits
from agentcore.server.access import Access, Holder, unauthorised

SIGN_IN = "/sign-in"
OPEN_PATHS = (SIGN_IN, "/static/console.css", "/healthz")
LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")
UNAVAILABLE = "The server cannot do this now. Its log has the cause."

_READING = ("GET", "HEAD")
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src data:; connect-src 'self';"
    " form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
_HEADERS = [
    (b"content-security-policy", _POLICY.encode()),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"same-origin"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"cache-control", b"no-store"),
]


def cookie_name(request: Request) -> str:
    """Browsers share cookies between ports, and two servers on one machine should not sign each other's users out."""
    port = request.headers.get("host", "").rpartition(":")[2]
    return f"agentcore_{port}" if port.isascii() and port.isdigit() else "agentcore"


def address(request: Request) -> str:
    return request.client.host if request.client else ""


def host_name(header: str) -> str:
    name = header[1:].partition("]")[0] if header.startswith("[") else header.partition(":")[0]
    return name.lower()


class Gate:
    def __init__(self, app: ASGIApp, access: Access, hosts: Collection[str], responses: Counter[int]) -> None:
        self._responses = responses
        self._app = app
        self._access = access
        self._hosts = {*LOOPBACK_NAMES, *hosts}
        self._rate = limits.Rate(limits.REQUESTS_PER_SECOND, limits.REQUEST_BURST)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                self._responses[message["status"]] += 1
                message["headers"] = [*message.get("headers", ()), *_HEADERS]
            await send(message)

        async def replay() -> Message:
            return body.pop() if body else await receive()

        request = Request(scope, receive)
        try:
            await self._admit(request)
            body = [{"type": "http.request", "body": await _read(request)}]
        except HTTPException as error:
            await _refusal(request, error)(scope, receive, send_with_headers)
        except StoreError as error:
            log.error("%s", error)
            await _refusal(request, HTTPException(503, UNAVAILABLE))(scope, receive, send_with_headers)
        except ClientDisconnect:
            pass
        else:
            await self._app(scope, replay, send_with_headers)

    async def _admit(self, request: Request) -> None:
        path, host = request.scope["path"], request.headers.get("host", "")
        # A foreign name is how another site's page reaches a server on loopback. Probes name a pod by its address.
        if host_name(host) not in self._hosts and path != "/healthz":
            raise HTTPException(400, "The server does not answer to this Host. Start it with --allow-host NAME.")
        if request.method not in _READING:
            origin, site = request.headers.get("origin"), request.headers.get("sec-fetch-site", "none")
            if site not in ("none", "same-origin") or (origin and origin.partition("://")[2].lower() != host.lower()):
                raise HTTPException(403, "Requests from other sites are refused.")
        if path not in OPEN_PATHS:
            holder = request.state.holder = await self._identify(request)
            self._rate.check(holder.name, f"A token may make {limits.REQUESTS_PER_SECOND:,} requests a second.")
        if not path.isprintable():
            raise HTTPException(404, "No address here holds a control character.")

    async def _identify(self, request: Request) -> Holder:
        scheme, _, secret = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            return await self._access.with_secret(secret.strip(), address(request))
        # Only the console's forms carry the key that a change by cookie needs.
        if request.method in _READING or request.scope["path"].startswith("/do/"):
            session = request.cookies.get(cookie_name(request))
            if session and (holder := await self._access.with_session(session)):
                return holder
        raise unauthorised("Send a token as `Authorization: Bearer TOKEN`, or sign in at /sign-in.")


async def _read(request: Request) -> bytes:
    """The body, counted as it arrives, since a chunked one declares no length."""
    declared = request.headers.get("content-length")
    if declared is None and "transfer-encoding" not in request.headers:
        return b""
    most = limits.MAX_SIGN_IN_BYTES if request.scope["path"] in OPEN_PATHS else limits.MAX_BODY_BYTES
    size, chunks = 0, []
    try:
        if int(declared or 0) <= most:
            async with asyncio.timeout(limits.MAX_BODY_SECONDS):
                async for chunk in request.stream():
                    chunks.append(chunk)
                    if (size := size + len(chunk)) > most:
                        break
                else:
                    return b"".join(chunks)
    except TimeoutError:
        raise HTTPException(408, f"The body must arrive within {limits.MAX_BODY_SECONDS} s.") from None
    raise HTTPException(413, f"The body is larger than the limit of {most:,} bytes.")


def _refusal(request: Request, error: HTTPException) -> Response:
    headers = request.headers
    if error.status_code == 401 and "text/html" in headers.get("accept", "") and "authorization" not in headers:
        query = request.scope["query_string"].decode("latin-1")
        wanted = quote(request.scope["path"]) + (f"?{query}" if query else "") if request.method == "GET" else "/"
        return RedirectResponse(SIGN_IN if wanted == "/" else f"{SIGN_IN}?{urlencode({'next': wanted})}", 303)
    return JSONResponse({"detail": error.detail}, error.status_code, error.headers)
