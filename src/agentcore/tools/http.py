"""HTTP endpoints as tools."""

import re
import zlib
from collections.abc import Callable, Mapping
from http.cookiejar import CookieJar, DefaultCookiePolicy
from typing import Any
from urllib.parse import quote, urlencode

import httpx
import msgspec

from agentcore.core.outcomes import FailureKind
from agentcore.errors import SetupError
from agentcore.spec.silence import silence
from agentcore.spec.workflow import HttpBinding, ToolSpec
from agentcore.tools.adapter import CallError, Unfit
from agentcore.tools.service import Attempt, TemplateService, Unusable, http_loggers
from agentcore.tools.settings import KEY_PLACEHOLDER, SLOT, as_text, fill

MAX_REDIRECTS = 5

_QUERY_METHODS = ("GET", "HEAD", "DELETE")
_DOUBTFUL_STATUSES = (408, 409, 425)  # an earlier attempt with this key may be done, or under way
_PAST_THE_HOST = re.compile(r"https?://[^/?#]+[/?#]", re.IGNORECASE)
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")

silence(http_loggers())


class Connections:
    def __init__(self) -> None:
        trust = httpx.create_ssl_context()

        def client(kept_connections: int) -> httpx.AsyncClient:
            return httpx.AsyncClient(
                verify=trust,
                timeout=None,
                limits=httpx.Limits(max_connections=None, max_keepalive_connections=kept_connections),
                cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),
                headers={"Accept-Encoding": "gzip", "User-Agent": "agentcore"},
            )

        self.pooled = client(20)
        # A server may close a kept connection just as it is reused, which would leave a `once` call in doubt.
        self.fresh = client(0)

    async def aclose(self) -> None:
        await self.pooled.aclose()
        await self.fresh.aclose()


class HttpTool(TemplateService):
    def __init__(self, spec: ToolSpec, binding: HttpBinding, connections: Callable[[], Connections]) -> None:
        super().__init__(spec, [binding.url, *binding.headers.values()])
        self._binding = binding
        self._connections = connections
        for slot in SLOT.finditer(binding.url):
            before = binding.url[: slot.start()]
            if slot["argument"] and not re.search("[/?#]", before.replace("://", "", 1)):
                raise SetupError(f"{slot[0]} could choose the host of its URL. Put it after a '/' or a '?'")

    def prepare(self, values: dict[str, Any], remaining: dict[str, Any]) -> dict[str, Any]:
        binding = self._binding
        url = checked_url(fill(binding.url, values, _place_in_url))
        headers = {"Idempotency-Key": values[KEY_PLACEHOLDER].encode()} | filled_headers(binding.headers, values)
        if binding.method not in _QUERY_METHODS:
            return {"method": binding.method, "url": url, "headers": headers, "json": remaining}
        if taken := [name for name in remaining if name in url.params]:
            raise Unfit(f"'{taken[0]}' is already in the URL's query")
        pairs = [
            (name, as_text(item))
            for name, value in remaining.items()
            for item in (value if isinstance(value, list) else [value])
            if item is not None
        ]
        if pairs:
            query = b"&".join(filter(None, [url.query, urlencode(pairs, quote_via=quote).encode()]))
            try:
                url = url.copy_with(query=query)
            except httpx.InvalidURL:
                raise Unfit("they are too long for a URL") from None
        return {"method": binding.method, "url": url, "headers": headers}

    async def send(self, attempt: Attempt) -> Any:
        async def trace(event: str, details: Any) -> None:
            if event.endswith("send_request_headers.started") and details["request"].method != b"CONNECT":
                attempt.sent = True

        prepared, connections = self.prepared(attempt.request), self._connections()
        client = connections.pooled if self.spec.effect in ("read", "idempotent") else connections.fresh
        request = first = client.build_request(**prepared, extensions={"trace": trace})
        for _ in range(MAX_REDIRECTS + 1):
            response = await client.send(request, stream=True)
            attempt.sent = True
            try:
                if response.is_success:
                    return _value(response, await _read(response, self.spec.max_result_bytes))
                if not (response.next_request and self._binding.follow_redirects):
                    raise await self._error(response, redirected=request is not first)
            finally:
                await response.aclose()
            request = response.next_request
            if _origin(request.url) != _origin(first.url):
                for name in (*self._binding.headers, "Authorization"):
                    if name.lower() not in ("content-type", "accept"):
                        request.headers.pop(name, None)
        raise CallError("unknown", f"The service redirected more than {MAX_REDIRECTS} times.")

    async def _error(self, response: httpx.Response, redirected: bool) -> CallError:
        status = response.status_code
        kind: FailureKind = "unknown"
        # The address that redirected a write may have done it, whatever the next address says.
        if 400 <= status < 500 and status not in _DOUBTFUL_STATUSES and (not redirected or self.spec.effect == "read"):
            kind = "unsent" if status == 429 else "refused"
        reason = f"HTTP {status} {httpx.codes.get_reason_phrase(status)}".strip()
        if response.has_redirect_location:
            return CallError(kind, f"{reason}, which was not followed. Correct the URL, or set followRedirects.")
        try:
            body = _text(response, await _read(response, self.spec.max_result_bytes)).strip()
        except (Unusable, httpx.HTTPError):
            body = ""
        return CallError(kind, f"{reason}: {body}" if body else reason)


def checked_url(text: str) -> httpx.URL:
    try:
        url = httpx.URL(text)
        if url.scheme in ("http", "https") and url.host:
            return url
    except (httpx.InvalidURL, ValueError):
        pass
    raise CallError("refused", "The URL is not a valid http:// or https:// address. Check it and its variables.")


def filled_headers(templates: Mapping[str, str], values: dict[str, Any] | None = None) -> dict[str, bytes]:
    headers = {}
    for name, template in templates.items():
        value = fill(template, values, _place_in_header).strip(" \t")
        if _CONTROL.search(value):
            raise CallError("refused", f"The header {name} holds a control character. Check its variables.")
        headers[name.title()] = value.encode(errors="replace")
    return headers


def _place_in_url(name: str, value: str, before: str) -> str:
    if not _PAST_THE_HOST.match(before):
        raise CallError("refused", f"{{{name}}} could choose the host. The URL must start with http:// or https://.")
    if "?" not in before and value in ("", ".", ".."):
        raise Unfit(f"'{name}' goes into the URL's path, so it cannot be empty, '.' or '..'")
    return quote(value, safe="", errors="replace")


def _place_in_header(name: str, value: str, before: str) -> str:
    if _CONTROL.search(value):
        raise Unfit(f"'{name}' goes into a header, so it cannot hold a line break or a control character")
    return value


def _origin(url: httpx.URL) -> tuple[str, str, int | None]:
    return url.scheme, url.host, url.port


async def _read(response: httpx.Response, max_bytes: int) -> bytes:
    """The body, given up at the cap. httpx would inflate each chunk whole, to a thousand times its size."""
    is_compressed = response.headers.get("content-encoding", "identity").lower() != "identity"
    inflater = zlib.decompressobj(zlib.MAX_WBITS | 32)
    body, received_bytes = bytearray(), 0
    try:
        async for chunk in response.aiter_raw():
            received_bytes += len(chunk)
            body += inflater.decompress(chunk, max_bytes + 1 - len(body)) if is_compressed else chunk
            if max(len(body), received_bytes) > max_bytes:
                raise Unusable(f"is larger than the limit of {max_bytes:,} bytes")
    except zlib.error:
        raise Unusable("is compressed, but not with gzip") from None
    if is_compressed and received_bytes and (not inflater.eof or inflater.unused_data):
        raise Unusable("is not one whole gzip stream")
    return bytes(body)


def _text(response: httpx.Response, body: bytes) -> str:
    return body.decode(response.encoding or "utf-8", errors="replace").removeprefix("\ufeff")


def _value(response: httpx.Response, body: bytes) -> Any:
    text = _text(response, body)
    if not text:
        return None
    if not response.headers.get("content-type", "").partition(";")[0].strip().lower().endswith(("/json", "+json")):
        return json_or_text(text)
    try:
        return msgspec.json.decode(text)
    except (msgspec.DecodeError, RecursionError):
        raise Unusable("is labelled as JSON, but is not") from None


def json_or_text(text: str) -> Any:
    """Unlabelled text is read as JSON only if it is an object or a list, so that "00123" stays text."""
    try:
        return msgspec.json.decode(text) if text.lstrip().startswith(("{", "[")) else text
    except (msgspec.DecodeError, RecursionError):
        return text
