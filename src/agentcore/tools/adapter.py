"""What every kind of tool has in common.

The kind of a failure is the one judgement made in this package, and the reducer stakes effects on it: `refused` needs
the tool's own word that nothing happened, `unsent` needs certainty that the attempt never reached it, and everything
else is `unknown`.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import msgspec

from agentcore.core.outcomes import Failure, FailureKind, Result
from agentcore.core.requests import CallTool
from agentcore.errors import AgentcoreError
from agentcore.spec.workflow import ToolSpec

MAX_REASON_CHARACTERS = 1_000

_encode = msgspec.json.Encoder().encode


class CallError(AgentcoreError):
    """Ends an attempt whose kind of failure is known."""

    def __init__(self, kind: FailureKind, reason: str) -> None:
        super().__init__(reason)
        self.kind: FailureKind = kind


class Adapter(ABC):
    """One bound tool."""

    def __init__(self, spec: ToolSpec) -> None:
        self.spec = spec

    @abstractmethod
    async def call(self, request: CallTool) -> Result | Failure:
        """Makes one attempt. It raises only when its task is cancelled."""

    @abstractmethod
    async def describe(self) -> tuple[str, dict[str, Any]]:
        """The tool's own description, and the JSON Schema of the arguments that a model may choose."""

    @abstractmethod
    def check(self, args: dict[str, Any]) -> dict[str, Any]:
        """A model's arguments as the tool will get them. Raises `CallError`, quoting no value, if they do not fit."""


def object_schema(properties: Mapping[str, Any], required: list[str]) -> dict[str, Any]:
    return {"type": "object", "properties": dict(properties), "required": required, "additionalProperties": False}


def unfit(problems: list[str]) -> CallError:
    return CallError("refused", f"The arguments do not fit: {'; '.join(problems[:10])}.")


def failure(key: str, kind: FailureKind, reason: str) -> Failure:
    """A failure whose reason the journal can hold, whatever the tool put in it."""
    if len(reason) > MAX_REASON_CHARACTERS:
        # Half of a card number or an address would slip past redaction, so the cut falls after a whole word.
        words = reason[:MAX_REASON_CHARACTERS].split(" ")[:-1]
        while words and not words[-1].isalpha():
            words.pop()
        reason = " ".join([*words, "…"])
    return Failure(key, kind, reason.replace("\0", "").encode(errors="replace").decode())


def oversized(request: CallTool) -> Result:
    limit = request.tool.max_result_bytes
    return Result(
        request.id, None, problem=f"The result is over {limit:,} bytes. Return less, or raise maxResultBytes."
    )


def result(request: CallTool, value: Any) -> Result:
    """A result as plain data that shares nothing with the tool, within the tool's size cap."""
    try:
        plain = msgspec.to_builtins(value, enc_hook=_to_plain, str_keys=True)
        size_bytes = len(_encode(plain))
    except Exception as error:
        cause = str(error) if isinstance(error, TypeError) else type(error).__name__
        return Result(request.id, None, problem=f"The result is not JSON ({cause}). Return plain data.")
    return oversized(request) if size_bytes > request.tool.max_result_bytes else Result(request.id, plain)


def _to_plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, float):
        return float(value)
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    raise TypeError(f"it holds a {type(value).__name__}")
