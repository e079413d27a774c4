"""Support triage: a typed front on `triage.yaml`, which holds every rule."""

import os
from dataclasses import dataclass
from enum import StrEnum
from functools import cache
from pathlib import Path
from typing import TypeVar, cast

from agentcore.batches.rows import Row, row_run_id
from agentcore.errors import AgentcoreError, SetupError
from agentcore.runtime.batch import run_or_resume
from agentcore.runtime.blocking import wait_for
from agentcore.runtime.runtime import Runtime, WorkflowLike
from agentcore.runtime.setups import Models
from agentcore.runtime.views import Run
from agentcore.spec.loader import load, load_if_changed
from agentcore.spec.workflow import Workflow

__all__ = ["WORKFLOW_FILE", "Category", "Decision", "Priority", "State", "Ticket", "triage", "triage_workflow"]

WORKFLOW_FILE = Path(__file__).with_name("triage.yaml")

_DECIDED = ("category", "priority", "queue", "slaHours", "requiresHuman", "reply")
_Names = TypeVar("_Names", bound=StrEnum)


class State(StrEnum):
    """The states of the packaged workflow."""

    NEW = "new"
    CATEGORIZED = "categorized"
    ROUTED = "routed"
    DRAFTED = "drafted"
    CLOSED = "closed"


class Category(StrEnum):
    """What a ticket is about."""

    BILLING = "billing"
    TECHNICAL = "technical"
    ACCOUNT = "account"
    SECURITY = "security"
    OTHER = "other"


class Priority(StrEnum):
    """How soon a ticket needs an answer."""

    LOW = "low"
    NORMAL = "normal"
    HIGH = "high"
    URGENT = "urgent"


@dataclass(frozen=True, slots=True)
class Ticket:
    """What a customer wrote."""

    id: str
    subject: str
    body: str


@dataclass(frozen=True, slots=True)
class Decision:
    """A triaged ticket. A name that only your copy of the workflow has is a `StrEnum` member like the others."""

    ticket_id: str
    state: State
    category: Category
    priority: Priority
    queue: str
    sla_hours: int
    requires_human: bool
    reply: str

    @classmethod
    def of(cls, ticket_id: str, run: Run) -> "Decision":
        """Raises `AgentcoreError` unless the run has decided everything."""
        if run.status != "finished":
            raise AgentcoreError(f"The ticket was not triaged: its run is {run.status} in '{run.state}'. {run.reason}")
        if missing := [name for name in _DECIDED if name not in run.context]:
            raise AgentcoreError(f"The ticket's run ended in '{run.state}' without {', '.join(missing)}.")
        category, priority, *others = (run.context[name] for name in _DECIDED)
        names = _member(State, run.state), _member(Category, category), _member(Priority, priority)
        return cls(ticket_id, *names, *others)


def triage(
    client: Models,
    ticket: Ticket,
    *,
    db: str | os.PathLike[str] | None = None,
    workflow: WorkflowLike | None = None,
) -> Decision:
    """Triage one ticket. If no model can be reached this raises `AgentcoreError`, and files nothing under `other`.

    `workflow` is your copy of `WORKFLOW_FILE`. With `db` the run is kept, and the same ticket is not triaged twice.
    """
    rules = triage_workflow(workflow)
    run_id = None
    if db is not None and (ticket_id := str(ticket.id).strip()):
        run_id = row_run_id(rules.name, "", Row(0, ticket_id, {}, {}))

    async def decide() -> Run:
        async with Runtime(db, model=client) as runtime:
            return await run_or_resume(runtime, rules, {"subject": ticket.subject, "body": ticket.body}, run_id)

    return Decision.of(ticket.id, wait_for(decide()))


def triage_workflow(workflow: WorkflowLike | None = None) -> Workflow:
    """The packaged rules, or a copy of them that still has the fields of a `Decision`."""
    if workflow is None:
        return _packaged_workflow()
    rules = workflow if isinstance(workflow, Workflow) else load_if_changed(workflow)
    if missing := [name for name in _DECIDED if name not in rules.context]:
        raise SetupError(f"{rules.entry} declares no {', '.join(missing)}. Start from a copy of {WORKFLOW_FILE}.")
    return rules


@cache
def _packaged_workflow() -> Workflow:
    return load(WORKFLOW_FILE)


def _member(names: type[_Names], value: str) -> _Names:
    try:
        return names(value)
    except ValueError:
        return cast(_Names, StrEnum(names.__name__, {value.upper(): value})(value))  # type: ignore[operator]
