"""What every kind of tool has in common.

The kind of a failure is the one judgement made in this package, and the reducer stakes effects on it: `refused` needs
the tool's own word that nothing happened, `unsent` needs certainty that the attempt never reached it, and everything
else is `unknown`.
"""

from abc import ABC, abstractmethod
from typing import Any

from agentcore.core.outcomes import Failure, FailureKind, Result
from agentcore.core.requests import CallTool
from agentcore.errors import AgentcoreError
from agentcore.spec.secrets import shortened
from agentcore.spec.values import Invalid, clean_json
from agentcore.spec.workflow import ToolSpec

MAX_REASON_CHARACTERS = 1_000


class CallError(AgentcoreError):
    """Ends an attempt whose kind of failure is known."""

    def __init__(self, kind: FailureKind, reason: str) -> None:
        super().__init__(reason)
        self.kind: FailureKind = kind


class Unfit(CallError):
    """The arguments failed before the call. No problem quotes a value."""

    def __init__(self, *problems: str) -> None:
        super().__init__("refused", f"The arguments do not fit: {'; '.join(problems[:10])}.")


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
        """A model's arguments as the tool will get them. Raises `Unfit`."""


def failure(key: str, kind: FailureKind, reason: str) -> Failure:
    """A failure whose reason the journal can hold, whatever the tool put in it."""
    reason = shortened(reason, MAX_REASON_CHARACTERS)
    return Failure(key, kind, reason.replace("\0", "").encode(errors="replace").decode())


def result(request: CallTool, value: Any) -> Result:
    """A result as plain JSON that shares nothing with the tool, within the tool's size cap."""
    try:
        return Result(request.id, clean_json(value, request.tool.max_result_bytes))
    except Invalid as error:
        return Result(request.id, None, problem=f"The result {error.problem}.")  # its path could quote the value
    except Exception as error:
        return Result(request.id, None, problem=f"Reading the result raised {type(error).__name__}.")
