"""A run as callers see it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from agentcore.core import run as core
from agentcore.core.decision import request_id
from agentcore.core.moves import unresolved
from agentcore.core.orders import doubt, failed_step, open_to_people
from agentcore.core.pending import attention, open_to_outside_agents, status, wake_at
from agentcore.core.run import Status
from agentcore.spec.fields import Field
from agentcore.spec.workflow import Step, Workflow


@dataclass(frozen=True)
class Request:
    """Something that a run is waiting to be told."""

    id: str
    kind: str  # question, event, agent (an outside one), blocked or effect
    source: str  # the role, event, agent or tool
    text: str  # the question, or why the run is blocked
    fields: Mapping[str, Field]  # what an answer holds
    schema: Mapping[str, Any]  # the same, as JSON Schema
    key: str = ""  # of an effect in doubt: what its tool was given, and so what to look for
    about: str = ""  # and what a verdict on it names


class Run:
    """A run at one moment."""

    __slots__ = ("_run", "workflow")

    def __init__(self, workflow: Workflow, run: core.Run) -> None:
        self.workflow = workflow
        self._run = run

    @property
    def id(self) -> str:
        """Unique in its store."""
        return self._run.id

    @property
    def version(self) -> str | int:
        """Of the workflow that it is pinned to."""
        return self.workflow.version

    @property
    def status(self) -> Status:
        """Running, waiting, blocked, finished or cancelled."""
        return status(self._run)

    @property
    def state(self) -> str:
        """The state that it is in, or ended in."""
        return self._run.state

    @property
    def path(self) -> list[str]:
        """Every state entered, in order."""
        return self._run.path

    @property
    def input(self) -> Any:
        """As stored: checked, redacted and with its defaults."""
        return self._run.input

    @property
    def context(self) -> dict[str, Any]:
        """The fields that have a value."""
        return self._run.context

    @property
    def text(self) -> str:
        """The description of the state that it finished in, or why it was cancelled."""
        return self._run.text

    @property
    def inbox(self) -> str | None:
        """The kind of inbox item that it is: question, blocked, effect or escalation."""
        needs = attention(self._run)
        return needs.kind if needs else None

    @property
    def reason(self) -> str:
        """Why it is in the inbox."""
        needs = attention(self._run)
        return needs.reason if needs else ""

    @property
    def caller(self) -> str:
        """Who started it, or "" if nobody was named."""
        return self._run.origin.caller

    @property
    def parent(self) -> str:
        """The id of the run that started it, or ""."""
        return self._run.origin.parent

    @property
    def rejections(self) -> int:
        """How many answers, results and calls were turned down so far."""
        return self._run.rejections

    @property
    def tokens(self) -> int:
        """Used by models so far, with those of the children that have ended."""
        return self._run.tokens

    @property
    def cost_usd(self) -> float:
        """What those tokens cost, as far as their prices are known."""
        return self._run.cost_usd

    @property
    def wake_at(self) -> int | None:
        """When its next timer is due, in milliseconds since 1970."""
        return wake_at(self._run) or None

    @property
    def requests(self) -> list[Request]:
        """What it is waiting to be told, questions for people first."""
        run, steps = self._run, self.workflow.states[self._run.state].steps
        found = [_request(q.id, "question", steps[q.step], q.text) for q in open_to_people(run)]
        found += [_request(q.id, "agent", steps[q.step], "") for q in open_to_outside_agents(run)]
        if (run.blocked or run.ended) and (question := unresolved(run)) and question.call:
            step = steps[question.step] if question.source == "tool" and not run.ended else None
            request = _request(question.id, "effect", step, self.reason, question.call.tool)
            found.append(replace(request, key=question.call.key, about=doubt(run)))
        elif run.blocked is not None:
            step = failed_step(run, self.workflow.states[run.state])
            found.append(_request(request_id(run, step.index) if step else "", "blocked", step, self.reason))
        elif not run.ended:
            found += [_request(q.id, "event", steps[q.step], "") for q in run.questions.values() if q.source == "event"]
        return found

    def to_json(self) -> dict[str, Any]:
        """The run as `--json` prints it."""
        plain = {name: getattr(self, name) for name in ("id", "version", "status", "state", "path", "context")}
        plain["status"] = self.status.value
        more = {
            "reason": self.reason,
            "requests": [
                {"id": r.id, "kind": r.kind, "source": r.source, "text": r.text, "schema": r.schema}
                | ({"key": r.key, "about": r.about} if r.about else {})
                for r in self.requests
            ],
        }
        return plain | {name: value for name, value in more.items() if value}

    def __repr__(self) -> str:
        return f"<Run {self.id} {self.status} in {self.state}>"


def _request(request: str, kind: str, step: Step | None, text: str, source: str = "") -> Request:
    if step is None:
        return Request(request, kind, source, text, {}, {})
    fields = {name: requirement.field for name, requirement in step.requirements.items()}
    return Request(request, kind, source or step.name, text, fields, step.schema)
