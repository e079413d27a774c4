"""What all the runs of a process share about one model: whether it is up, and how many calls it is serving.

Runs may be on different event loops, in different threads, so nothing here belongs to a loop.
"""

import asyncio
import threading
import time
from collections import deque
from concurrent.futures import Future

_FAILURES_TO_OPEN = 3
_FIRST_CALLS = 32
_FIRST_PAUSE_S = 0.5
_LONGEST_PAUSE_S = 8.0
_LONGEST_PAUSE_AFTER_A_HANG_S = 60.0
_LONGEST_RETRY_AFTER_S = 3_600.0


class Breaker:
    """Closed, it lets every call through. Open, it lets one probe through after each pause."""

    def __init__(self) -> None:
        self.failures = 0  # in a row
        self.is_open = False
        self.reason = ""
        self.has_answered = False
        self.first_calls = Slots(_FIRST_CALLS)  # until it has, so that a burst does not all hang on a dead model
        self._pause_s = _FIRST_PAUSE_S
        self._probe_at = 0.0
        self._probing_since: float | None = None
        self._lock = threading.Lock()

    def is_resting(self) -> bool:
        return self.is_open and (self._probing_since is not None or time.monotonic() < self._probe_at)

    def begin_probe(self) -> bool:
        with self._lock:
            if self.is_resting():
                return False
            self._probing_since = time.monotonic()
            return True

    def end_probe(self) -> None:
        self._probing_since = None

    def answered(self, *, probe: bool) -> None:
        if self.has_answered and not self.failures:
            return
        # A call that began before the breaker opened says nothing about a `retry-after` that came since.
        with self._lock:
            self.has_answered = True
            if probe or not self.is_open:
                self.failures, self.is_open, self._pause_s = 0, False, _FIRST_PAUSE_S

    def failed(self, reason: str, *, probe: bool, took_s: float, retry_after_s: float | None) -> None:
        with self._lock:
            self.failures += 1
            self.reason = reason
            if probe:
                self._pause_s = min(2 * self._pause_s, _LONGEST_PAUSE_S)
            if retry_after_s is not None and retry_after_s > 0:
                pause_s = min(retry_after_s, _LONGEST_RETRY_AFTER_S)
            elif self.failures >= _FAILURES_TO_OPEN:
                # A probe of a hanging model costs its run a whole time-out, so those are rarer.
                pause_s = max(self._pause_s, min(took_s, _LONGEST_PAUSE_AFTER_A_HANG_S))
            else:
                return
            self.is_open = True
            self._probe_at = max(self._probe_at, time.monotonic() + pause_s)

    def wait_s(self) -> float:
        """How long until the model is worth asking again."""
        now, probing_since = time.monotonic(), self._probing_since
        if probing_since is not None:
            return min(max(now - probing_since, self._pause_s / 4, _FIRST_PAUSE_S), _LONGEST_PAUSE_S)
        return max(self._probe_at - now, 0.0) if self.is_open else _FIRST_PAUSE_S / 2


class Slots:
    """A first-come, first-served semaphore."""

    def __init__(self, count: int) -> None:
        self._free = count
        self._waiting: deque[Future[None]] = deque()
        self._lock = threading.Lock()

    async def __aenter__(self) -> None:
        with self._lock:
            if self._free:
                self._free -= 1
                return
            turn: Future[None] = Future()
            self._waiting.append(turn)
        try:
            await asyncio.wrap_future(turn)
        except asyncio.CancelledError:
            if not turn.cancel():  # the slot had just been handed over
                self._release()
            raise

    async def __aexit__(self, *_: object) -> None:
        self._release()

    def _release(self) -> None:
        with self._lock:
            while self._waiting:
                turn = self._waiting.popleft()
                if turn.set_running_or_notify_cancel():
                    turn.set_result(None)
                    return
            self._free += 1
