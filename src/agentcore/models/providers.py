"""Real models, named `provider:model`. This file is light; the SDKs load with the first call."""

import asyncio
import importlib
from functools import cache
from importlib.util import find_spec
from typing import TYPE_CHECKING

from agentcore.core.outcomes import Usage
from agentcore.errors import SetupError
from agentcore.models.client import LLMRequest, LLMResponse
from agentcore.models.endpoint import VENDOR_URLS, Endpoint, locate, vendor_of
from agentcore.models.prices import listed_cost
from agentcore.spec.workflow import ModelSpec

if TYPE_CHECKING:
    from agentcore.models.connection import Connection

SONNET = "claude-sonnet-4-6"
OPUS = "claude-opus-4-8"
HAIKU = "claude-haiku-4-5-20251001"


class ProviderClient:
    """The `LLMClient` for one entry of a `models` block."""

    def __init__(self, spec: ModelSpec) -> None:
        self.spec = spec
        self.name = spec.name
        self.price = spec.price
        # Sockets belong to the loop that opened them, and one client may outlive many loops.
        self._connections: dict[tuple[asyncio.AbstractEventLoop, Endpoint], asyncio.Future[Connection]] = {}
        self._calls: list[asyncio.AbstractEventLoop] = []  # the loop of each call in flight

    def check(self) -> None:
        """Raises `SetupError` for whatever can be known to be wrong without a call."""
        provider, _, model = self.spec.use.partition(":")
        if not provider or not model:
            raise SetupError(
                f"it is neither an entry of the models block nor provider:model. Write it like anthropic:{SONNET}."
            )
        endpoint = locate(self.spec)
        if endpoint.vendor not in VENDOR_URLS:
            _open(self.spec, endpoint)
        elif not _is_installed(endpoint.vendor):
            raise SetupError(f"its SDK is not installed. Run: pip install 'agentcore-fsm[{endpoint.vendor}]'")

    def has_price(self) -> bool:
        """Whether the cost of a call can be known."""
        provider, _, model = self.spec.use.partition(":")
        return self.price is not None or listed_cost(vendor_of(provider), model, Usage()) is not None

    async def connect(self, endpoint: Endpoint) -> "Connection":
        """Loading an SDK takes seconds, so it happens in a thread, once for all the runs that are waiting."""
        loop = asyncio.get_running_loop()
        opening = self._connections.get((loop, endpoint))
        if opening is None:
            opening = self._connections[loop, endpoint] = loop.run_in_executor(None, _open, self.spec, endpoint)
            for key in list(self._connections):
                if key[0].is_closed():
                    self._connections.pop(key, None)
        try:
            return await asyncio.shield(opening)
        except Exception:
            self._connections.pop((loop, endpoint), None)
            raise

    async def complete(self, request: LLMRequest) -> LLMResponse:
        """Make one call, with no retry."""
        loop = asyncio.get_running_loop()
        self._calls.append(loop)
        try:
            connection = await self.connect(locate(self.spec))
            return await connection.complete(request)
        finally:
            self._calls.remove(loop)

    async def aclose(self) -> None:
        """Closes this loop's connections. The client can be used again."""
        loop = asyncio.get_running_loop()
        if loop in self._calls:
            return  # another runtime shares this client, and will close it
        openings = [self._connections.pop(key) for key in list(self._connections) if key[0] is loop]
        for connection in await asyncio.gather(*openings, return_exceptions=True):
            if not isinstance(connection, BaseException):
                await connection.aclose()


class AnthropicLLMClient(ProviderClient):
    """Claude, with the key in `ANTHROPIC_API_KEY` unless one is given. `timeout` is in seconds."""

    def __init__(
        self,
        model: str = SONNET,
        *,
        api_key: str | None = None,
        base_url: str | None = None,
        max_tokens: int | None = None,
        timeout: float | None = None,
        max_concurrency: int | None = None,
        price: tuple[float, float] | None = None,
    ) -> None:
        self.model = model.removeprefix("anthropic:")
        use = f"anthropic:{self.model}"
        super().__init__(
            ModelSpec(
                name=use,
                use=use,
                base_url=base_url,
                api_key=api_key,
                timeout_ms=None if timeout is None else round(timeout * 1000),
                max_tokens=max_tokens,
                max_concurrency=max_concurrency,
                price=price,
            )
        )


@cache
def _is_installed(package: str) -> bool:
    return find_spec(package) is not None


def _open(spec: ModelSpec, endpoint: Endpoint) -> "Connection":
    connection: Connection = importlib.import_module("agentcore.models.connection").Connection(spec, endpoint)
    return connection
