"""Real servers on loopback: an HTTP service, and the MCP server of `mcp_server.py`."""

import contextlib
import json
import socket
import subprocess
import sys
import threading
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from tests.tools.bench import until

MCP_SERVER = str(Path(__file__).with_name("mcp_server.py"))
CUT, HANG = "cut", "hang"


@dataclass
class Seen:
    method: str
    path: str
    headers: Message
    body: object
    port: int


class Service(ThreadingHTTPServer):
    """`respond(seen)` gives (status, body), (status, body, headers), CUT or HANG. Bytes are sent as they are."""

    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.seen = []
        self.respond = lambda seen: (200, {"ok": True})
        self.closing = threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError):  # clients hang up on oversized answers
            super().handle_error(request, client_address)

    def __exit__(self, *error):
        self.closing.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def answer(self):
        content = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        seen = Seen(self.command, self.path, self.headers, content and json.loads(content), self.client_address[1])
        self.server.seen.append(seen)
        response = self.server.respond(seen)
        if response in (CUT, HANG):
            if response == HANG:
                self.server.closing.wait()
            self.close_connection = True
            return
        status, body, headers = (*response, {})[:3]
        if not isinstance(body, bytes):
            body, headers = json.dumps(body).encode(), {"Content-Type": "application/json", **headers}
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        with contextlib.suppress(OSError):
            self.wfile.write(body)

    do_GET = do_POST = do_PUT = do_DELETE = answer

    def log_message(self, *details):
        pass


def bound_socket():
    """A port of our own that refuses connections until somebody listens on it."""
    held = socket.socket()
    held.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    held.bind(("127.0.0.1", 0))
    return held


class McpOverHttp:
    def __init__(self, ledger, *flags):
        self._held = bound_socket()
        self._port = self._held.getsockname()[1]
        self._command = [sys.executable, MCP_SERVER, str(ledger), f"--port={self._port}", *flags]
        self.url = f"http://127.0.0.1:{self._port}/mcp"

    async def start(self):
        self._process = subprocess.Popen(self._command)
        await until(self._listens)

    def _listens(self):
        assert self._process.poll() is None
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self._port)) == 0

    def kill(self):
        self._process.kill()
        self._process.wait()

    async def __aenter__(self):
        await self.start()
        return self

    async def __aexit__(self, *error):
        self.kill()
        self._held.close()


def entries(ledger):
    return [json.loads(line) for line in ledger.read_text().splitlines()] if ledger.exists() else []
