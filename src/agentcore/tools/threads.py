"""Threads for sync tools.

Each tool has its own allowance, so a slow one queues only behind itself. The threads are daemons, because
`concurrent.futures` joins its own at exit and one hung tool would then hold the process forever. All counting happens
on the event loop.
"""

import asyncio
import contextlib
import contextvars
import threading
from collections.abc import Callable, Hashable
from queue import SimpleQueue
from typing import Any

from agentcore.core.requests import CallTool
from agentcore.tools.adapter import CallError

MAX_THREADS_PER_TOOL = 32


class _Lane:
    def __init__(self) -> None:
        self.slots = asyncio.Semaphore(MAX_THREADS_PER_TOOL)
        self.abandoned: set[asyncio.Future[Any]] = set()  # calls that still hold a thread, though nobody waits

    async def enter(self, timeout_seconds: float | None) -> None:
        """Waits for as long as the queue moves, and gives up only behind calls that have all hung."""
        if not self.slots.locked():
            await self.slots.acquire()
            return
        turn = asyncio.ensure_future(self.slots.acquire())
        try:
            while not turn.done():
                was_hung = len(self.abandoned) == MAX_THREADS_PER_TOOL
                await asyncio.wait([turn], timeout=timeout_seconds)
                if was_hung and not turn.done() and len(self.abandoned) == MAX_THREADS_PER_TOOL:
                    raise CallError("unsent", "Every thread of this tool is held by a call that timed out.")
        except BaseException:
            if not turn.cancel():
                self.slots.release()
            raise


class Threads:
    def __init__(self) -> None:
        self._lanes: dict[Hashable, _Lane] = {}
        self._jobs: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._started = 0
        self._idle = 0

    async def run(self, request: CallTool, function: Callable[[], Any], timeout_seconds: float | None) -> Any:
        """Calls `function` on a thread. The time-out starts when its turn comes."""
        name = (request.run.workflow, request.tool.name)
        lane = self._lanes.get(name) or self._lanes.setdefault(name, _Lane())
        await lane.enter(timeout_seconds)
        try:
            if request.withdrawn:
                raise CallError("unsent", "The call was withdrawn while it waited for a thread.")
            self._reserve_thread()
        except CallError:
            lane.slots.release()
            raise

        loop, variables = asyncio.get_running_loop(), contextvars.copy_context()
        outcome: asyncio.Future[tuple[Any, BaseException | None]] = loop.create_future()

        def work() -> None:
            value, error = None, None
            try:
                if not outcome.cancelled():
                    value = variables.run(function)
            except BaseException as raised:
                error = raised
            with contextlib.suppress(RuntimeError):  # the loop has closed
                loop.call_soon_threadsafe(finish, value, error)

        def finish(value: Any, error: BaseException | None) -> None:
            self._idle += 1
            lane.abandoned.discard(outcome)
            lane.slots.release()
            ended.append(True)
            if not outcome.cancelled():
                outcome.set_result((value, error))

        ended: list[bool] = []
        self._jobs.put(work)
        try:
            async with asyncio.timeout(timeout_seconds):
                value, error = await outcome
        finally:
            if not ended:
                lane.abandoned.add(outcome)
        if error is not None:
            raise error
        return value

    def _reserve_thread(self) -> None:
        if self._idle:
            self._idle -= 1
            return
        try:
            threading.Thread(target=self._serve, name="agentcore-tool", daemon=True).start()
        except RuntimeError as error:
            raise CallError("unsent", f"No thread could be started: {error}.") from None
        self._started += 1

    def _serve(self) -> None:
        while job := self._jobs.get():
            job()
            del job  # an idle thread must not keep its last run alive

    async def aclose(self) -> None:
        for _ in range(self._started):
            self._jobs.put(None)
