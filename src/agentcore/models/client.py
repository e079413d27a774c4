"""The seam between the machine and a model: what a client is asked, what it may answer and how it may fail."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol, runtime_checkable

import msgspec

from agentcore.core.outcomes import ToolUse, Usage
from agentcore.core.requests import AskModel, ToolOffer
from agentcore.core.run import Turn
from agentcore.errors import AgentcoreError
from agentcore.models.prompt import Message, Prompt


class ModelUnavailableError(AgentcoreError):
    """Raised by a client whose model is rate-limited or down. `retry_after` is in seconds."""

    def __init__(self, reason: str = "unavailable", *, retry_after: float | None = None) -> None:
        super().__init__(reason)
        self.retry_after = retry_after


class RequestRejectedError(AgentcoreError):
    """Raised by a client whose model is up but will never take this request, such as one that is too long."""


@dataclass(frozen=True, slots=True, kw_only=True)
class LLMResponse:
    """A reply in full: `calls` to make, or else the answer as `values` or as JSON `text`."""

    values: Mapping[str, Any] | None = None
    text: str = ""
    calls: Sequence[ToolUse] = ()
    usage: Usage | None = None
    finish: Literal["stop", "length", "refusal"] = "stop"


class LLMRequest(Prompt):
    """One question to a model, as it stood when it was asked. Every attribute is a copy, made when it is read."""

    __slots__ = ("_tools", "memory")

    def __init__(self, ask: AskModel, tools: Sequence[ToolOffer] = (), memory: dict[Any, Any] | None = None) -> None:
        Prompt.__init__(self, ask)
        self._tools = tools
        # Scratch that lasts from one call to the next within a question, but not across a restart.
        self.memory = {} if memory is None else memory

    @property
    def tools(self) -> tuple[ToolOffer, ...]:
        """Those that the model may ask for."""
        return msgspec.convert(msgspec.to_builtins(self._tools), tuple[ToolOffer, ...])

    @property
    def turns(self) -> tuple[Turn, ...]:
        """The calls made and the answers rejected so far."""
        return msgspec.convert(msgspec.to_builtins(self._turns), tuple[Turn, ...])

    @property
    def prompt(self) -> str:
        """Everything that the model is shown, as one text."""
        messages = [Message("system", self.system), *self.messages]
        return "\n\n".join(f"[{message.role}]\n{message.text}" for message in messages)

    def __repr__(self) -> str:
        return f"<LLMRequest in state {self.state} of run {self.run_id}>"


@runtime_checkable
class LLMClient(Protocol):
    """Anything that can answer a request.

    `complete` may also be a plain function, which then runs in a thread. It raises `ModelUnavailableError`,
    `RequestRejectedError` or `SetupError`; any other exception counts as an outage. Two attributes are optional:
    `name` labels it in the journal, and `price` is dollars per million input and output tokens.
    """

    async def complete(self, request: LLMRequest) -> LLMResponse | Mapping[str, Any] | str:
        """Answer in full, with the values alone, or with JSON text."""
