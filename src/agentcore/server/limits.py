"""Every stated limit on requests, and the two counters that hold them."""

import math
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from starlette.exceptions import HTTPException

MAX_BODY_BYTES = 5_000_000  # a run's largest input, with room for its envelope
MAX_SIGN_IN_BYTES = 4_096
MAX_BODY_SECONDS = 30
MAX_FORM_FIELDS = 2_000
MAX_PAGE = 500

REQUESTS_PER_SECOND = 5_000  # for each token
REQUEST_BURST = 10_000
FAILURES_PER_SECOND = 1 / 6  # wrong tokens, for each address
FAILURE_BURST = 10

MAX_HELD = 2_000  # open streams and requests that wait for a run
MAX_HELD_PER_TOKEN = 500

SESSION_MS = 12 * 3_600_000

_KEYS_KEPT = 50_000


class Rate:
    """A token bucket for each key. The longest unused are forgotten, so many addresses cannot fill the memory."""

    def __init__(self, per_second: float, burst: int) -> None:
        self._per_second = per_second
        self._burst = burst
        self._buckets: dict[str, tuple[float, float]] = {}

    def check(self, key: str, message: str, spend: bool = True) -> None:
        now = time.monotonic()
        left, then = self._buckets.get(key, (self._burst, now))
        left = min(self._burst, left + (now - then) * self._per_second)
        if left < 1:
            seconds = math.ceil((1 - left) / self._per_second)
            raise HTTPException(429, f"{message} Try again in {seconds} s.", {"Retry-After": str(seconds)})
        if spend:
            self._buckets.pop(key, None)
            self._buckets[key] = left - 1, now
            if len(self._buckets) > _KEYS_KEPT:
                del self._buckets[next(iter(self._buckets))]


class Slots:
    """Requests that stay open."""

    def __init__(self) -> None:
        self.total = 0
        self._by_token = Counter[str]()

    @contextmanager
    def held(self, name: str) -> Iterator[None]:
        if self.total >= MAX_HELD or self._by_token[name] >= MAX_HELD_PER_TOKEN:
            limits = f"{MAX_HELD_PER_TOKEN:,} for a token and {MAX_HELD:,} in all"
            raise HTTPException(429, f"Too many streams and waiting requests are open. The limits are {limits}.")
        self.total += 1
        self._by_token[name] += 1
        try:
            yield
        finally:
            self.total -= 1
            self._by_token[name] -= 1
            if not self._by_token[name]:
                del self._by_token[name]
