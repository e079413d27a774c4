"""Time-outs of one length, which all share one timer: calls expire in the order in which they began.

`asyncio.timeout` sets and cancels a timer for every call, which costs more than the reducer's whole step.
"""

import asyncio
import time
from typing import Any


class Timeouts:
    """`allows_queue` is for a server that answers one call at a time: a call's clock starts when its turn comes."""

    def __init__(self, seconds: float, *, allows_queue: bool) -> None:
        self.seconds = seconds
        self._allows_queue = allows_queue
        self._queue_moved_at = 0.0
        self._began: dict[asyncio.Task[Any], float] = {}
        self._timer: asyncio.TimerHandle | None = None
        self._loop: asyncio.AbstractEventLoop | None = None  # that the timer is set on

    def begin(self, task: asyncio.Task[Any], now: float) -> None:
        """The task is cancelled unless `end` is called in time."""
        self._began[task] = now
        if self._loop is not task.get_loop():
            self._set(task, self.seconds)

    def end(self, task: asyncio.Task[Any], *, answered: bool = False) -> bool:
        """Whether it was too late. If so, this takes its own cancellation back, and leaves any other standing."""
        if answered and len(self._began) > 1 and self._allows_queue and task is next(iter(self._began)):
            self._queue_moved_at = time.monotonic()
        if self._began.pop(task, None) is not None:
            return False
        task.uncancel()
        return True

    def close(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
        self._loop = None

    def _set(self, task: asyncio.Task[Any], wait_seconds: float) -> None:
        self._loop = task.get_loop()
        self._timer = self._loop.call_later(wait_seconds, self._ring)

    def _ring(self) -> None:
        self._loop = None
        for task, began in list(self._began.items()):
            if (wait_seconds := max(began, self._queue_moved_at) + self.seconds - time.monotonic()) > 0:
                self._set(task, wait_seconds)
                return
            del self._began[task]
            task.cancel()
