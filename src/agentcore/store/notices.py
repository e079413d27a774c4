"""The webhook's outbox. A notice is committed with its cause, so none is lost and none is found twice."""

from collections.abc import Mapping, Sequence

import msgspec

from agentcore.core import events as e
from agentcore.core.run import Run
from agentcore.spec.workflow import CALLER
from agentcore.store.database import Row

LISTENING_MS = 7 * 86_400_000

# Nothing is queued until a process with a webhook has opened the store, nor for long after the last one did.
_QUEUE = """
INSERT INTO notices (id, at, kind, workflow, state, run, figures)
SELECT ?, ?, ?, ?, ?, ?, ? WHERE EXISTS (SELECT 1 FROM notice_turns WHERE until_at > ?)
"""


def about_workflow(kind: str, workflow: str, seq: int, at: int, figures: Mapping[str, object]) -> tuple[str, Row]:
    body = msgspec.json.encode(figures).decode()
    return _QUEUE, (f"{kind}/{workflow}/{seq}", at, kind, workflow, "", "", body, at - LISTENING_MS)


def arrivals(workflow: str, run: Run, inbox: str, events: Sequence[e.Event]) -> list[tuple[str, Row]]:
    """The notice for a run that is in the inbox, if it is these events that put it there."""
    if run.origin.fork or not any(_brings_in(run, inbox, event) for event in events):
        return []
    return [
        (_QUEUE, (f"run/{run.id}/{run.seq}", run.now, inbox, workflow, run.state, run.id, "{}", run.now - LISTENING_MS))
    ]


def _brings_in(run: Run, inbox: str, event: e.Event) -> bool:
    match event:
        case e.Asked(source="user"):
            # The caller is already there, and a chat would ring at every turn.
            return event.name != CALLER and event.request in run.questions
        case e.Blocked() | e.Finished():
            return inbox != "question"
        case e.Cancelled() | e.Faltered() | e.Claimed(recovered=True):
            return run.ended == "cancelled"  # with an effect in doubt
        case _:
            return False
