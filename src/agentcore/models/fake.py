"""A model for tests and demos: free, instant and as wrong as you tell it to be."""

from collections import deque
from collections.abc import Callable, Iterable
from inspect import isawaitable
from typing import Any

from agentcore.core.outcomes import ToolUse
from agentcore.errors import SetupError
from agentcore.models.client import LLMRequest, LLMResponse

_REQUESTS_KEPT = 100
_EXHAUSTED = object()

# From `respond`, these mean a mistake in the test. Waiting for the model to come back would only hide it.
_MISTAKES = (
    ArithmeticError, AssertionError, AttributeError, ImportError, LookupError, NameError, NotImplementedError,
    RecursionError, StopIteration, TypeError,
)  # fmt: skip


class FakeLLMClient:
    """Gives `responses` in order, or whatever the sync or async `respond(request)` returns.

    A response is an answer, `{"$call": tool, "args": {...}}`, an `LLMResponse`, an exception to raise, or garbage.
    `requests` holds the latest hundred requests and `calls` counts them all.
    """

    price = (0.0, 0.0)

    def __init__(
        self,
        responses: Iterable[Any] | None = None,
        *,
        respond: Callable[[LLMRequest], Any] | None = None,
        name: str = "fake",
    ) -> None:
        if (responses is None) == (respond is None) or isinstance(responses, dict | str):
            raise SetupError("FakeLLMClient takes either a list, responses=[...], or a function, respond=f.")
        self.name = name
        self.calls = 0
        self._responses = iter(responses or ())
        self._respond = respond
        self._requests: deque[LLMRequest] = deque(maxlen=_REQUESTS_KEPT)

    @property
    def requests(self) -> list[LLMRequest]:
        """The latest hundred, oldest first."""
        return list(self._requests)

    async def complete(self, request: LLMRequest) -> Any:
        """The next response."""
        self.calls += 1
        self._requests.append(request)
        if self._respond is None:
            response = next(self._responses, _EXHAUSTED)
        else:
            try:
                response = self._respond(request)
                if type(response) is not dict and isawaitable(response):
                    response = await response
            except _MISTAKES as error:
                raise SetupError(
                    f"FakeLLMClient's respond raised {type(error).__name__} in state '{request.state}': {error}"
                ) from error
        if isinstance(response, dict):
            if "$call" in response:
                return LLMResponse(calls=[ToolUse(str(response["$call"]), response.get("args", {}))])
        elif response is _EXHAUSTED:
            raise SetupError(
                f"FakeLLMClient has no response left for call {self.calls}, in state '{request.state}'. Add one to "
                "responses; a rejected answer is asked for again, which uses up another."
            )
        elif isinstance(response, Exception):
            raise response
        return response
