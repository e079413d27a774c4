"""A run as server-sent events. While nothing happens, a poll reads two rows by key: the token and the run's index."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any

import msgspec
from starlette.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from agentcore.errors import NotFoundError, StoreError
from agentcore.server.access import Holder
from agentcore.server.desk import Desk, view

_POLL_SECONDS = 0.05, 1.0  # just after a change, and for a run that has long been quiet
_KEEP_ALIVE_SECONDS = 15


class RunStream(StreamingResponse):
    def __init__(self, desk: Desk, holder: Holder, run_id: str, last_seen: int | None) -> None:
        self._desk, self._holder, self._run_id = desk, holder, run_id
        self._first = 0 if last_seen is None else last_seen + 1
        super().__init__(self._messages(), media_type="text/event-stream", headers={"X-Accel-Buffering": "no"})

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with self._desk.slots.held(self._holder.name):
            await super().__call__(scope, receive, send)

    async def _messages(self) -> AsyncIterator[bytes]:
        desk, holder, run_id = self._desk, self._holder, self._run_id
        known, shown, pause, pinged_at = 0, None, _POLL_SECONDS[0], time.monotonic()
        # With the run out of sight or the store down, the stream closes, and a client that returns is told why.
        with suppress(NotFoundError, StoreError):
            while not desk.closing and await desk.access.still_holds(holder):
                if (seq := (await desk.runtime.store.existing(run_id)).seq) != known:
                    now = view(holder, await desk.run(holder, run_id))
                    # Read after the run, so that the journal is whole whenever the run has ended.
                    for event in await desk.runtime.events(run_id, min(self._first, seq)) if holder.reads else ():
                        if event["seq"] >= self._first:
                            self._first = event["seq"] + 1
                            yield b"id: %d\n" % event["seq"] + _message(b"journal", event)
                    if now != shown:
                        yield _message(b"run", now)
                    if now.status in ("finished", "cancelled"):
                        yield _message(b"end", {"status": now.status})
                        return
                    known, shown, pause = seq, now, _POLL_SECONDS[0]
                if time.monotonic() - pinged_at > _KEEP_ALIVE_SECONDS:
                    pinged_at = time.monotonic()
                    yield b": still here\n\n"
                await asyncio.sleep(pause)
                pause = min(pause * 1.25, _POLL_SECONDS[1])


def _message(kind: bytes, value: Any) -> bytes:
    return b"event: %s\ndata: %s\n\n" % (kind, msgspec.json.encode(value))
