import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import agentcore
from tests.workflows import Recorder, model, workflow

FLOW = workflow("""
    context: { x: { type: string }, y: { type: string } }
    tools: { look: { effect: read, args: { x: context.x } } }
    states:
      start: { requires: [{ name: x, from: agent }], transitions: [{ toState: fetch }] }
      fetch: { requires: [{ name: y, from: { tool: look } }], transitions: [{ toState: done }] }
      done: { terminal: true, description: "{{ context.y }}" }
""")


@pytest.fixture
def exporter(monkeypatch):
    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: provider)
    return exporter


def test_a_run_is_a_tree_of_spans_with_no_content(exporter):
    answers = model({"PLANTED": 1}, {"x": "PLANTED"})
    agentcore.run(FLOW, {"in": "PLANTED"}, model=answers, tools={"look": Recorder(OSError("PLANTED"), "PLANTED")})
    spans = exporter.get_finished_spans()
    names = {span.context.span_id: span.name for span in spans}
    tree = [
        (span.parent and names[span.parent.span_id], span.name, span.attributes.get("error.type")) for span in spans
    ]
    assert tree == [
        ("state start", "chat fake", "field"),
        ("state start", "chat fake", None),
        ("invoke_agent sample", "state start", None),
        ("state fetch", "execute_tool look", "unknown"),
        ("state fetch", "execute_tool look", None),
        ("invoke_agent sample", "state fetch", None),
        ("invoke_agent sample", "state done", None),
        (None, "invoke_agent sample", None),
    ]
    assert not any("PLANTED" in span.to_json() for span in spans)
