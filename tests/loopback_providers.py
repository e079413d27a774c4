"""A scriptable loopback server that speaks Anthropic Messages, OpenAI Responses and Chat Completions.

    with Providers() as server:
        server.script("main", Status(429, retry_after=3600))
        server.script("spare", Calls(("lookup", {"id": 7})), {"category": "billing"})
        ...  # give "anthropic:main" server.anthropic_url, or "openai:spare" server.openai_url
        assert server.count("main") == 1

Each model name has its own script, whose last entry repeats; `script("*", ...)` serves every other name. An entry is
a dict (the answer), a str (raw text), one of the classes below, or a function from `Received` to an entry.
The server runs in threads, so it serves any event loop and subprocesses too.
"""

import contextlib
import itertools
import json
import socket
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

INPUT_TOKENS, OUTPUT_TOKENS = 100, 20


@dataclass
class Received:
    api: str  # "messages", "responses" or "chat"
    headers: dict  # names in lower case
    body: dict

    @property
    def model(self):
        return self.body["model"]

    @property
    def key(self):
        return self.headers.get("x-api-key") or self.headers.get("authorization", "").removeprefix("Bearer ")

    @property
    def schema(self):
        """The schema that the server was asked to enforce, or None."""
        if self.api == "chat":
            return self.body.get("response_format", {}).get("json_schema", {}).get("schema")
        return self.body.get("output_config" if self.api == "messages" else "text", {}).get("format", {}).get("schema")

    @property
    def tools(self):
        return [tool.get("function", tool)["name"] for tool in self.body.get("tools", [])]

    @property
    def text(self):
        """Every string in the request."""
        return "\n".join(_strings(self.body))


@dataclass
class Status:
    code: int
    message: str = "scripted failure"
    retry_after: object = None
    location: str = ""


@dataclass
class Raw:
    """These bytes, whatever the API."""

    body: str
    content_type: str = "text/html"
    code: int = 200


class Hang:
    """No reply until the server closes."""


class Drip:
    """A reply that never ends and is never silent for long."""


class Cut:
    """Half a reply, then a closed socket."""


@dataclass
class Said:
    text: str = ""
    finish: str = "stop"  # or "length", "refusal", or a reason in the API's own words
    calls: tuple = ()
    thinking: str = ""  # an Anthropic thinking block, signed "signature-of-" and the text
    cached_tokens: int = 0
    reports_usage: bool = True


def Calls(*calls, **settings):
    """Tool calls, each `(name, arguments)`. Arguments that are a str are sent as they are."""
    return Said(calls=calls, finish="calls", **settings)


class Providers:
    def __init__(self):
        self.requests = []
        self.most_at_once = 0
        self._at_once = 0
        self._scripts = {}
        self._ids = itertools.count(1)
        self._lock = threading.Lock()
        self._closing = threading.Event()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.providers = self
        self.anthropic_url = f"http://127.0.0.1:{self._server.server_port}"
        self.openai_url = f"{self.anthropic_url}/v1"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()

    def url_for(self, model):
        """The base URL for a `provider:model` string."""
        return self.anthropic_url if model.startswith("anthropic:") else self.openai_url

    def script(self, model, *entries):
        self._scripts[model] = list(entries)

    def count(self, model):
        return sum(request.model == model for request in self.requests)

    def _entry_for(self, request):
        with self._lock:
            self.requests.append(request)
            script = self._scripts.get(request.model) or self._scripts.get("*") or [Status(404, "no such model")]
            entry = script.pop(0) if len(script) > 1 else script[0]
            self._at_once += 1
            self.most_at_once = max(self.most_at_once, self._at_once)
        try:
            return entry(request) if callable(entry) else entry
        finally:
            with self._lock:
                self._at_once -= 1


class _Server(ThreadingHTTPServer):
    request_queue_size = 1024


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        with contextlib.suppress(ConnectionError):  # a client that timed out has gone
            super().handle()

    def do_POST(self):
        providers = self.server.providers
        data = self.rfile.read(int(self.headers["content-length"]))
        api = _APIS.get(self.path.partition("?")[0])
        if api is None:
            return self._send(404, "Not Found", "text/plain")
        if len(data) < int(self.headers["content-length"]):
            return None
        request = Received(api, {name.lower(): value for name, value in self.headers.items()}, json.loads(data))
        entry = providers._entry_for(request)
        match entry:
            case Hang():
                providers._closing.wait()
                self.close_connection = True
            case Drip():
                self.wfile.write(b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\n\r\n")
                while not providers._closing.wait(0.01):
                    self.wfile.write(b" ")
                self.close_connection = True
            case Cut():
                self.wfile.write(
                    b'HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: 99\r\n\r\n{"id"'
                )
                self.connection.shutdown(socket.SHUT_RDWR)
                self.close_connection = True
            case Raw():
                self._send(entry.code, entry.body, entry.content_type)
            case Status():
                error = {"type": _ERROR_TYPES.get(entry.code, "api_error"), "message": entry.message}
                headers = {"retry-after": entry.retry_after, "location": entry.location}
                self._send(entry.code, json.dumps({"type": "error", "error": error}), headers=headers)
            case _:
                said = entry if isinstance(entry, Said) else Said(entry if type(entry) is str else json.dumps(entry))
                body = _WRITERS[api](said, next(providers._ids)) | {"model": request.model}
                if not said.reports_usage:
                    del body["usage"]
                self._send(200, json.dumps(body))
        return None

    def _send(self, code, text, content_type="application/json", headers=None):
        data = text.encode()
        self.send_response(code)
        for name, value in {"content-type": content_type, "content-length": str(len(data)), **(headers or {})}.items():
            if value:
                self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)


def _messages(said, number):
    content = []
    if said.thinking:
        content.append({"type": "thinking", "thinking": said.thinking, "signature": f"signature-of-{said.thinking}"})
    if said.text:
        content.append({"type": "text", "text": said.text})
    for index, (name, args) in enumerate(said.calls):
        content.append({"type": "tool_use", "id": f"toolu_{number}_{index}", "name": name, "input": args})
    reasons = {"stop": "end_turn", "length": "max_tokens", "calls": "tool_use"}
    usage = {
        "input_tokens": INPUT_TOKENS - said.cached_tokens,
        "cache_read_input_tokens": said.cached_tokens,
        "output_tokens": OUTPUT_TOKENS,
    }
    return {
        "id": f"msg_{number}",
        "type": "message",
        "role": "assistant",
        "content": content,
        "stop_reason": reasons.get(said.finish, said.finish),
        "usage": usage,
    }


def _responses(said, number):
    output = []
    if said.text or said.finish == "refusal":
        part = {"type": "output_text", "text": said.text, "annotations": []}
        if said.finish == "refusal":
            part = {"type": "refusal", "refusal": said.text or "No."}
        message = {"type": "message", "id": f"msg_{number}", "role": "assistant", "status": "completed"}
        output.append(message | {"content": [part]})
    for index, (name, args) in enumerate(said.calls):
        ids = {"id": f"fc_{number}_{index}", "call_id": f"call_{number}_{index}"}
        output.append({"type": "function_call", "name": name, "arguments": _arguments(args), **ids})
    truncated = said.finish == "length"
    usage = {
        "input_tokens": INPUT_TOKENS,
        "output_tokens": OUTPUT_TOKENS,
        "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
        "input_tokens_details": {"cached_tokens": said.cached_tokens},
        "output_tokens_details": {"reasoning_tokens": 0},
    }
    return {
        "id": f"resp_{number}",
        "object": "response",
        "created_at": 1,
        "status": "incomplete" if truncated else "completed",
        "incomplete_details": {"reason": "max_output_tokens"} if truncated else None,
        "output": output,
        "usage": usage,
    }


def _chat(said, number):
    message = {"role": "assistant", "content": said.text or None}
    if said.finish == "refusal":
        message = {"role": "assistant", "content": None, "refusal": said.text or "No."}
    if said.calls:
        message["tool_calls"] = [
            {"id": f"call_{number}_{at}", "type": "function", "function": {"name": name, "arguments": _arguments(args)}}
            for at, (name, args) in enumerate(said.calls)
        ]
    reason = {"refusal": "stop", "calls": "tool_calls"}.get(said.finish, said.finish)
    usage = {
        "prompt_tokens": INPUT_TOKENS,
        "completion_tokens": OUTPUT_TOKENS,
        "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
        "prompt_tokens_details": {"cached_tokens": said.cached_tokens},
    }
    return {
        "id": f"chatcmpl-{number}",
        "object": "chat.completion",
        "created": 1,
        "choices": [{"index": 0, "message": message, "finish_reason": reason}],
        "usage": usage,
    }


def _arguments(args):
    return args if isinstance(args, str) else json.dumps(args)


def _strings(value):
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)


_APIS = {"/v1/messages": "messages", "/v1/responses": "responses", "/v1/chat/completions": "chat"}
_WRITERS = {"messages": _messages, "responses": _responses, "chat": _chat}
_ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    429: "rate_limit_error",
    529: "overloaded_error",
}
