"""One model in a run's list, and one guarded call to it: breaker, concurrency limit, time-out and cost."""

import asyncio
import contextlib
import contextvars
import math
import time
import weakref
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from inspect import isawaitable, iscoroutinefunction
from typing import Any

from msgspec import structs

from agentcore.core.outcomes import Usage
from agentcore.errors import AgentcoreError, SetupError
from agentcore.models.client import LLMClient, LLMRequest, LLMResponse, ModelUnavailableError, RequestRejectedError
from agentcore.models.endpoint import Endpoint, locate, scrub
from agentcore.models.fake import FakeLLMClient
from agentcore.models.health import Breaker, Slots
from agentcore.models.prices import cost_at
from agentcore.models.providers import ProviderClient
from agentcore.models.timeouts import Timeouts
from agentcore.spec.expressions import ExpressionError
from agentcore.spec.secrets import shortened

DEFAULT_TIMEOUT_MS = 120_000
DEFAULT_CONCURRENCY = 256
_THREADS = 32
_MAX_REASON_CHARACTERS = 400

_endpoint_breakers: dict[Endpoint, Breaker] = {}
_endpoint_slots: dict[tuple[Endpoint, int], Slots] = {}
_client_breakers: dict[int, Breaker] = {}  # by id, since a client need not be hashable


class Candidate:
    """A client under its label. `call` raises only the three errors that a client may, and `ExpressionError`."""

    def __init__(self, label: str, client: LLMClient) -> None:
        self.label = label
        self.client = client
        self.is_fake = isinstance(client, FakeLLMClient)
        self.breaker = _breaker_of(client)
        timeout_ms = client.spec.timeout_ms if isinstance(client, ProviderClient) else None
        seconds = math.inf if self.is_fake else (timeout_ms or DEFAULT_TIMEOUT_MS) / 1000
        self._timeouts = Timeouts(seconds, allows_queue=timeout_ms is None)
        self._threads: ThreadPoolExecutor | None = None
        self._complete: Callable[[LLMRequest], Awaitable[Any]] = client.complete
        self.call: Callable[[LLMRequest], Awaitable[tuple[Any, Usage | None]]] = self._through
        if isinstance(client, ProviderClient):
            self.call = partial(self._call_provider, client)
        elif not iscoroutinefunction(client.complete):
            self.call, self._complete = partial(self._call_in_turn, Slots(_THREADS)), self._complete_in_thread

    def check(self, *, needs_price: bool) -> None:
        client = self.client
        if isinstance(client, ProviderClient):
            client.check()
            if needs_price and not client.has_price():
                raise SetupError("maxCostUsd is set, but its price is not known. Give it a price in the models block.")
        elif needs_price and getattr(client, "price", None) is None:
            raise SetupError(
                "maxCostUsd is set, but its price is not known. Give the client a price attribute: "
                "dollars per million tokens, as (input, output)."
            )

    def blame(self, error: Exception, breaker: Breaker, *, probe: bool = False, took_s: float = 0.0) -> Exception:
        """Tells the breaker what an exception from the client means, and returns the one to raise."""
        if isinstance(error, ExpressionError):
            return error
        text = str(error) if isinstance(error, AgentcoreError) else f"{type(error).__name__}: {error}".rstrip(": ")
        reason = shortened(" ".join(scrub(text).encode(errors="replace").decode().split()), _MAX_REASON_CHARACTERS)
        for kind in (SetupError, RequestRejectedError):
            if isinstance(error, kind):
                breaker.answered(probe=probe)
                return kind(reason)
        retry_after_s = error.retry_after if isinstance(error, ModelUnavailableError) else None
        breaker.failed(reason, probe=probe, took_s=took_s, retry_after_s=retry_after_s)
        return ModelUnavailableError(reason)

    async def aclose(self) -> None:
        self._timeouts.close()
        if isinstance(self.client, ProviderClient):
            await self.client.aclose()
        if self._threads:
            self._threads.shutdown(wait=False, cancel_futures=True)
            self._threads = None

    async def _call_provider(self, client: ProviderClient, request: LLMRequest) -> tuple[Any, Usage | None]:
        endpoint, spec = locate(client.spec), client.spec
        self.breaker = breaker = _endpoint_breakers.setdefault(endpoint, Breaker())
        if breaker.is_resting():  # checked again after the queue, since it may open while this call waits
            raise ModelUnavailableError(breaker.reason)
        await client.connect(endpoint)  # before the clock starts
        limit = spec.max_concurrency or DEFAULT_CONCURRENCY
        async with _endpoint_slots.setdefault((endpoint, limit), Slots(limit)):
            async with breaker.first_calls:
                if not breaker.has_answered:
                    return await self._through(request, breaker)
            return await self._through(request, breaker)

    async def _call_in_turn(self, threads: Slots, request: LLMRequest) -> tuple[Any, Usage | None]:
        async with threads:  # waiting for a thread must not use up the time-out
            return await self._through(request)

    async def _through(self, request: LLMRequest, breaker: Breaker | None = None) -> tuple[Any, Usage | None]:
        breaker, task = breaker or self.breaker, asyncio.current_task()
        assert task is not None
        probe = breaker.is_open
        if probe and not breaker.begin_probe():
            raise ModelUnavailableError(breaker.reason)
        began = time.monotonic()
        self._timeouts.begin(task, began)
        try:
            said = await self._complete(request)
        except BaseException as raised:
            error = raised
            if self._timeouts.end(task) and not task.cancelling():
                error = ModelUnavailableError(f"no answer within {self._timeouts.seconds:g} s")
            if not isinstance(error, Exception):
                raise
            raise self.blame(error, breaker, probe=probe, took_s=time.monotonic() - began) from None
        else:
            self._timeouts.end(task, answered=True)
            breaker.answered(probe=probe)
        finally:
            if probe:
                breaker.end_probe()
        return said, self.usage_of(said, time.monotonic() - began)

    def usage_of(self, said: Any, took_s: float) -> Usage | None:
        usage = said.usage if isinstance(said, LLMResponse) else None
        if self.is_fake:
            return usage
        latency_ms = round(took_s * 1000)
        if usage is None:
            return Usage(latency_ms=latency_ms) if latency_ms else None
        price = getattr(self.client, "price", None)
        cost_usd = usage.cost_usd or (cost_at(price, usage) if price else 0.0)
        return structs.replace(usage, cost_usd=cost_usd, latency_ms=latency_ms)

    async def _complete_in_thread(self, request: LLMRequest) -> Any:
        # Not the loop's own pool, where calls that hang would starve name lookups.
        self._threads = self._threads or ThreadPoolExecutor(_THREADS, thread_name_prefix="agentcore-model")
        loop, context = asyncio.get_running_loop(), contextvars.copy_context()
        said = await loop.run_in_executor(self._threads, context.run, self.client.complete, request)
        return await said if isawaitable(said) else said


def _breaker_of(client: LLMClient) -> Breaker:
    breaker = _client_breakers.get(id(client))
    if breaker is None:
        breaker = Breaker()
        with contextlib.suppress(TypeError):  # a client that cannot be weakly referenced has one for each router
            weakref.finalize(client, _client_breakers.pop, id(client), None)
            _client_breakers[id(client)] = breaker
    return breaker
