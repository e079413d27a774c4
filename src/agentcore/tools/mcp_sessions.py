"""Connections to MCP servers, shared by all runs and replaced when a server restarts.

A kept session is asked for a sign of life before each call. A restart between calls is thus found by a request that
does nothing, and never by a write, which would be left in doubt.
"""

import asyncio
import contextlib
import logging
import os
import threading
from collections import deque
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from http.cookiejar import CookieJar, DefaultCookiePolicy

import httpx2
from mcp import Client, MCPError, StdioServerParameters, stdio_client, types
from mcp.client.streamable_http import streamable_http_client
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from agentcore.spec.silence import silence
from agentcore.tools.adapter import CallError
from agentcore.tools.service import cause_of, http_loggers

MAX_EVENT_BYTES = 16_000_000
MAX_LISTING_PAGES = 100
CLOSING_SECONDS = 8.0
RESTART_DELAYS_SECONDS = (0.0, 0.25, 0.5, 1.0, 1.0)
_ERROR_LINES = 3

silence([*http_loggers("2"), "client", *(name for name in logging.root.manager.loggerDict if name.startswith("mcp."))])


@dataclass(frozen=True, slots=True, repr=False)
class Server:
    """An MCP server's settings with their variables filled in, so it has no repr."""

    url: str = ""
    headers: tuple[tuple[str, bytes], ...] = ()
    command: tuple[str, ...] = ()
    env: tuple[tuple[str, str], ...] = ()
    cwd: str = ""


@dataclass(eq=False)
class Session:
    """The client's cancel scopes must be left by the task that entered them, so each session has its own task."""

    server: Server
    client: Client | None = None
    tools: dict[str, types.Tool] = field(default_factory=dict)
    users: int = 0
    problem: str = ""
    settled: asyncio.Event = field(default_factory=asyncio.Event)
    unwanted: asyncio.Event = field(default_factory=asyncio.Event)

    async def hold(self) -> None:
        errors = _ErrorOutput()
        try:
            async with contextlib.AsyncExitStack() as stack:
                self.client = await self._connect(stack, errors)
                await self.list_tools()
                self.settled.set()
                await self.unwanted.wait()
        except Exception as error:
            self.problem = cause_of(error) + await errors.last_lines()
        finally:
            self.client = None
            self.settled.set()

    async def _connect(self, stack: contextlib.AsyncExitStack, errors: "_ErrorOutput") -> Client:
        server = self.server
        if server.url:
            http = httpx2.AsyncClient(
                headers=[(name.encode(), value) for name, value in server.headers],
                timeout=None,
                limits=httpx2.Limits(max_connections=None, max_keepalive_connections=20),
                cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),
            )
            transport = streamable_http_client(
                server.url,
                http_client=await stack.enter_async_context(http),
                max_sse_event_size=MAX_EVENT_BYTES,
                keep_open_on_network_error=True,  # one broken call must not put the others in doubt
            )
        else:
            program, *args = server.command
            parameters = StdioServerParameters(command=program, args=args, env=dict(server.env), cwd=server.cwd)
            transport = stdio_client(parameters, errlog=stack.enter_context(os.fdopen(errors.open(), "w")))
        return await stack.enter_async_context(Client(transport, cache=None, validate_tool_results=False))

    async def list_tools(self) -> None:
        assert self.client
        tools, cursor = {}, None
        for _ in range(MAX_LISTING_PAGES):
            page = await self.client.list_tools(cursor=cursor)
            tools.update({tool.name: tool for tool in page.tools})
            if not (cursor := page.next_cursor):
                break
        self.tools = tools

    async def is_alive(self) -> bool:
        if not self.client:
            return False
        try:
            if self.client.protocol_version in MODERN_PROTOCOL_VERSIONS:
                await self.client.session.send_discover(self.client.protocol_version)
            else:
                await self.client.session.send_request(types.PingRequest(), types.EmptyResult)
        except Exception as error:
            return isinstance(error, MCPError) and error.code == types.METHOD_NOT_FOUND
        return True


class _ErrorOutput:
    """The end of a server's standard error. It may hold secrets, so it is not passed on to ours."""

    def __init__(self) -> None:
        self._lines: deque[str] = deque(maxlen=_ERROR_LINES)
        self._reader: threading.Thread | None = None

    def open(self) -> int:
        read_end, write_end = os.pipe()
        self._reader = threading.Thread(target=self._read, args=(read_end,), name="agentcore-mcp-stderr", daemon=True)
        self._reader.start()
        return write_end

    def _read(self, read_end: int) -> None:
        with os.fdopen(read_end, encoding="utf-8", errors="replace") as pipe:
            for line in pipe:
                self._lines.append(line.strip())

    async def last_lines(self) -> str:
        if self._reader:
            await asyncio.to_thread(self._reader.join, 1.0)
        return f". The server said: {' '.join(tuple(self._lines))}" if self._lines else ""


class Sessions:
    def __init__(self) -> None:
        self._current: dict[Server, Session] = {}
        self._tasks: dict[Session, asyncio.Task[None]] = {}
        self._reached: set[Server] = set()

    @contextlib.asynccontextmanager
    async def using(self, server: Server) -> AsyncIterator[Session]:
        """A session that has just shown that it works. A replaced one stays open until its last call ends."""
        # A server that has answered before is probably restarting, so it gets a moment to come back.
        for delay_seconds in (0.0, *RESTART_DELAYS_SECONDS) if server in self._reached else (0.0,):
            await asyncio.sleep(delay_seconds)
            session = self._current.get(server) or self._open(server)
            is_new, works = not session.settled.is_set(), False
            session.users += 1
            try:
                await session.settled.wait()
                works = session.client is not None if is_new else await session.is_alive()
                if works:
                    self._reached.add(server)
                    yield session
                    return
            except asyncio.CancelledError:
                # A server that is still starting keeps its place, for as long as another call waits for it.
                works = works or (is_new and session.users > 1)
                raise
            finally:
                session.users -= 1
                if not works and self._current.get(server) is session:
                    del self._current[server]
                if not session.users and self._current.get(server) is not session:
                    self._close(session)
        raise CallError("unsent", f"The MCP server could not be reached: {session.problem or 'it does not answer'}")

    def _open(self, server: Server) -> Session:
        session = self._current[server] = Session(server)
        task = self._tasks[session] = asyncio.create_task(session.hold(), name="agentcore-mcp-session")
        task.add_done_callback(lambda _: self._tasks.pop(session))
        return session

    def _close(self, session: Session) -> None:
        if (task := self._tasks.get(session)) and not session.unwanted.is_set():
            session.unwanted.set()
            # A server that never answers would hold up both the greeting and the farewell.
            asyncio.get_running_loop().call_later(CLOSING_SECONDS if session.settled.is_set() else 0, task.cancel)

    async def aclose(self) -> None:
        self._current.clear()
        for session in list(self._tasks):
            self._close(session)
        if self._tasks:
            await asyncio.wait(self._tasks.values())
