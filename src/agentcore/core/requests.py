"""What the reducer asks the outside world to do. Each `id` is unique among a run's pending requests."""

from typing import Any

from msgspec import Struct

from agentcore.core.run import Question, Run
from agentcore.spec.workflow import State, Step, ToolSpec, Workflow

WITHDRAWN = "The call was withdrawn before it began."  # the reason of its `unsent` failure


class ToolOffer(Struct, frozen=True):
    """A tool as an agent sees it: `schema` holds only the arguments that the agent may choose."""

    name: str
    description: str
    schema: dict[str, Any]


class AskModel(Struct, gc=False):
    """Answered by a `Reply` or an `Outage`. `question.turns` is this visit's conversation so far."""

    id: str
    workflow: Workflow
    run: Run
    state: State
    step: Step
    question: Question


class CallTool(Struct, gc=False):
    """Answered by a `Result` or a `Failure`. Its intent must be durable first."""

    id: str  # the call's key
    run: Run
    tool: ToolSpec  # the `reconcile` tool, when the run is looking for a lost result
    args: dict[str, Any]
    step: Step | None  # None when a model asked for the call
    withdrawn: bool  # if it has not begun, it must not


class RunChild(Struct, gc=False):
    """Answered by a `ChildEnded`."""

    id: str  # the child's run id
    request: str
    index: int
    step: Step
    input: Any
    max_tokens: int | None
    max_cost_usd: float | None
    withdrawn: bool  # cancel it, or do not start it


Request = AskModel | CallTool | RunChild
