"""What a model was shown. Prompts are not stored: folding the journal gives each question, and so its text, again."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import msgspec

from agentcore.core import events as e
from agentcore.core.apply import apply
from agentcore.core.pending import pending
from agentcore.core.requests import AskModel
from agentcore.core.run import Run
from agentcore.models.client import LLMRequest
from agentcore.spec.workflow import Workflow


def exchanges(workflows: Mapping[str, Workflow], run_id: str, events: Iterable[e.Event]) -> Iterator[dict[str, Any]]:
    """Each question that a model answered, with its answer. `workflows` are the run's versions, by hash."""
    run, asked = Run(run_id), dict[str, LLMRequest]()
    for seq, event in enumerate(events):
        if event.at and seq:
            # A question is put when the decision that raised it is complete, and stays as it was until it is answered.
            questions = [request for request in pending(workflows[run.workflow], run) if isinstance(request, AskModel)]
            asked = {question.id: asked.get(question.id) or LLMRequest(question) for question in questions}
            if isinstance(event, e.Claimed | e.Unreachable):
                asked = {name: kept for name, kept in asked.items() if name != getattr(event, "request", name)}
            elif isinstance(event, e.Contributed | e.Proposed | e.Rejected) and event.request in asked:
                request = asked.pop(event.request)
                tools = workflows[run.workflow].states[run.state].tools
                shown = {"seq": seq, "state": run.state, "model": event.by, "prompt": request.prompt, "tools": tools}
                yield shown | _answer(event)
        apply(run, event)


def _answer(event: e.Contributed | e.Proposed | e.Rejected) -> dict[str, Any]:
    if isinstance(event, e.Proposed):
        return {"said": {"calls": msgspec.to_builtins(event.calls)}}
    if isinstance(event, e.Rejected):
        return {"said": event.said, "rejected": event.reason}
    return {"said": event.values | event.appended if event.said is None else event.said}
