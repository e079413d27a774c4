"""OpenTelemetry spans for runs, states, model calls and tool calls. They hold names and numbers, never content.

A run's span covers one drive: a run that waits for days has several, which share the attribute `agentcore.run.id`.
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from opentelemetry import trace
from opentelemetry.trace import Span, SpanKind, StatusCode

from agentcore.core import events as e
from agentcore.core.outcomes import Usage
from agentcore.core.pending import status
from agentcore.core.run import Run
from agentcore.spec.workflow import Workflow


@dataclass
class _Drive:
    run: Span
    state: Span
    began_ns: int
    since_ns: dict[str, int] = field(default_factory=dict)  # by request
    tools: dict[str, str] = field(default_factory=dict)  # by key


def is_configured() -> bool:
    return not isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider | trace.NoOpTracerProvider)


class Tracing:
    def __init__(self) -> None:
        self._tracer = trace.get_tracer("agentcore")
        self._drives: dict[str, _Drive] = {}

    def hear(self, workflow: Workflow, run: Run, events: Sequence[e.Event]) -> None:
        drive = self._drives.get(run.id) or self._begin(workflow, run, events)
        for event in events:
            match event:
                case e.Moved() | e.Migrated():
                    drive.state.end()
                    drive.state = self._state_span(drive.run, event.to if isinstance(event, e.Moved) else event.state)
                case e.Asked():
                    drive.since_ns[event.request] = time.time_ns()
                case e.Called():
                    drive.since_ns[event.request], drive.tools[event.key] = time.time_ns(), event.tool
                case e.Faltered():
                    self._tool_span(drive, event.request, event.key, event.kind)
                case e.Contributed() | e.Returned() | e.Rejected() if event.key and event.at:
                    self._tool_span(
                        drive, event.request, event.key, event.kind if isinstance(event, e.Rejected) else ""
                    )
                case e.Contributed(via="") | e.Proposed() | e.Rejected() if event.at:
                    error = event.kind if isinstance(event, e.Rejected) else ""
                    self._model_span(drive, event.request, event.by, event.usage or Usage(), error)
                case e.Unreachable():
                    self._model_span(drive, event.request, "", Usage(), "outage")
                case e.Blocked():
                    _mark(drive.state, event.cause)

    def stop(self, run: Run) -> None:
        if (drive := self._drives.pop(run.id, None)) is not None:
            drive.state.end()
            drive.run.set_attributes({"agentcore.run.status": status(run).value, "agentcore.state": run.state})
            _mark(drive.run, run.blocked.cause if run.blocked else "")
            drive.run.end()

    def _begin(self, workflow: Workflow, run: Run, events: Sequence[e.Event]) -> _Drive:
        attributes = {
            "gen_ai.operation.name": "invoke_agent",
            "gen_ai.agent.name": workflow.name,
            "agentcore.workflow.version": str(workflow.version),
            "agentcore.run.id": run.id,
        }
        span = self._tracer.start_span(f"invoke_agent {workflow.name}", attributes=attributes)
        moves = sum(isinstance(event, e.Moved) for event in events)
        state = run.trail.rsplit(maxsplit=moves + 1)[-1 - moves]
        drive = self._drives[run.id] = _Drive(span, self._state_span(span, state), time.time_ns())
        drive.tools = {question.call.key: question.call.tool for question in run.questions.values() if question.call}
        return drive

    def _state_span(self, parent: Span, name: str) -> Span:
        context = trace.set_span_in_context(parent)
        return self._tracer.start_span(f"state {name}", context, attributes={"agentcore.state": name})

    def _model_span(self, drive: _Drive, request: str, model: str, usage: Usage, error: str) -> None:
        provider, _, name = model.partition(":") if ":" in model else ("", "", model)
        span = self._call_span(drive, request, "chat", name, SpanKind.CLIENT, error)
        span.set_attributes({"gen_ai.request.model": name} | ({"gen_ai.provider.name": provider} if provider else {}))
        span.set_attribute("gen_ai.usage.input_tokens", usage.input_tokens)
        span.set_attribute("gen_ai.usage.output_tokens", usage.output_tokens)
        span.end()

    def _tool_span(self, drive: _Drive, request: str, key: str, error: str) -> None:
        tool = drive.tools.pop(key, "")
        span = self._call_span(drive, request, "execute_tool", tool, SpanKind.INTERNAL, error)
        span.set_attributes({"gen_ai.tool.name": tool, "gen_ai.tool.call.id": key})
        span.end()

    def _call_span(self, drive: _Drive, request: str, operation: str, name: str, kind: SpanKind, error: str) -> Span:
        # Made once the call is over, so that an intent which another process carries out leaves no span here.
        span = self._tracer.start_span(
            f"{operation} {name}".strip(),
            trace.set_span_in_context(drive.state),
            kind,
            {"gen_ai.operation.name": operation},
            start_time=drive.since_ns.pop(request, drive.began_ns),
        )
        _mark(span, error)
        return span


def _mark(span: Span, error: str) -> None:
    if error:
        span.set_status(StatusCode.ERROR)
        span.set_attribute("error.type", error)
