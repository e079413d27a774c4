"""One decision in the making: the run, the time, and the events decided so far."""

from typing import Any

import msgspec

from agentcore.core.apply import apply
from agentcore.core.events import Cause, Event, Failed
from agentcore.core.run import Run
from agentcore.spec.redaction import redact_text, redact_value
from agentcore.spec.values import Invalid, clean_json
from agentcore.spec.workflow import State, Workflow

EXCERPT_CHARACTERS = 2_000


class Decision(msgspec.Struct, gc=False):
    workflow: Workflow
    run: Run
    now: int
    events: list[Event] = []

    @property
    def state(self) -> State:
        return self.workflow.states[self.run.state]

    def emit(self, event: Event) -> None:
        """Record an event and fold it in at once, so that the next rule sees what a reader of the journal will."""
        self.events.append(event)
        apply(self.run, event)

    def fail(self, cause: Cause, reason: str, request: str = "", broken_property: str = "") -> None:
        if self.run.failure is None:
            self.emit(Failed(cause, self.safe_text(reason), request, broken_property))

    def safe_text(self, text: str) -> str:
        """Outside text, fit to store: it may quote anything, so it loses whatever any part of the workflow hides."""
        if not text:
            return ""
        text = text.encode(errors="replace").decode().replace("\0", "?")
        if self.workflow.redact:
            text = redact_text(text, self.workflow.redact)
        return text[:EXCERPT_CHARACTERS]

    def safe_value(self, value: Any) -> Any:
        """The same for a value that did not pass the validator."""
        try:
            value = clean_json(value)
        except Invalid as invalid:
            return {"$unreadable": self.safe_text(invalid.problem)}
        if self.workflow.redact:
            value = redact_value(value, self.workflow.redact)
        text = msgspec.json.encode(value).decode()
        return value if len(text) <= EXCERPT_CHARACTERS else {"$excerpt": text[:EXCERPT_CHARACTERS]}


def request_id(run: Run, step_index: int) -> str:
    """It names the visit, so an answer to an old question can never serve a new one."""
    return f"{run.state}.{run.visit}.{step_index}" if step_index else f"{run.state}.{run.visit}"
