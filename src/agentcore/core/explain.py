"""A journal in words, for traces, `show` and the console. The words are plain text that may quote anything."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal, NamedTuple

import msgspec

from agentcore.core import events as e
from agentcore.core.apply import apply
from agentcore.core.outcomes import Usage
from agentcore.core.run import Run
from agentcore.spec.durations import format_time
from agentcore.spec.workflow import Workflow

Tone = Literal["state", "value", "call", "wait", "refused", "person", "note"]

_QUOTE_CHARACTERS = 200


class Line(NamedTuple):
    tone: Tone
    text: str
    details: tuple[str, ...] = ()


class Entry(NamedTuple):
    seq: int
    at: int
    state: str  # in which it happened
    event: e.Event
    line: Line


def timeline(workflows: Mapping[str, Workflow], run_id: str, events: Iterable[e.Event]) -> Iterator[Entry]:
    """Each event worth telling, with the values that guards read. `workflows` are the run's versions, by hash."""
    run = Run(run_id)
    for seq, event in enumerate(events):
        state, line = run.state, describe(event)
        if line is not None and isinstance(event, e.Moved | e.Delayed) and run.delayed is None:
            line = line._replace(details=line.details + _values_read(workflows[run.workflow], run, event.edge))
        apply(run, event)
        if line is not None:
            yield Entry(seq, run.now, state or run.state, event, line)


def describe(event: e.Event) -> Line | None:
    """One event by itself. None for the bookkeeping that a reader does not need."""
    match event:
        case e.Started():
            fork = f", as a fork of {event.origin.fork}" if event.origin.fork else ""
            return Line("state", f"started in {event.state}{fork}")
        case e.Moved():
            how = {"transition": "", "timeout": " on its timeout", "on": " on an event", "error": " on an error"}
            why = tuple(f"because {guard}" for guard in event.why)
            return Line("state", f"→ {event.to}{how[event.kind]}", _why_not(event) + why + _writes(event))
        case e.Delayed():
            return Line("wait", f"waits until {format_time(event.until)} to move", _writes(event))
        case e.Asked(source="user"):
            return Line("wait", f"asked {event.name} ({event.request}): {event.text}")
        case e.Asked(source="event"):
            return Line("wait", f"waits for the event {event.name}")
        case e.Asked(source="workflow"):
            return Line("call", f"starts {len(event.inputs or ())} run(s) of {event.name}")
        case e.Asked(external=True):
            return Line("wait", f"waits for the outside agent {event.name} ({event.request})")
        case e.Contributed():
            giver = f"the {event.via}" if event.via in ("fallback", "event") else event.by
            giver = "the tool" if event.key and not giver else giver or "the child runs"
            details = _usage(event.usage) + ((f"why: {event.why}",) if event.why else ())
            tone: Tone = "person" if event.via == "person" else "value"
            return Line(tone, f"{giver} gave {', '.join(_writes(event)) or 'nothing'}", details)
        case e.Proposed():
            wanted = ", ".join(f"{use.tool}({_arguments(use.args)})" for use in event.calls)
            return Line("call", f"{event.by} asks for {wanted}", _usage(event.usage))
        case e.Called():
            verb = "looks for the result of" if event.reconciling else "calls"
            arguments = f"({_arguments(event.args)})" if event.args else ""  # only a first attempt records them
            return Line("call", f"{verb} {event.tool}{arguments}", (f"{event.effect}, key {event.key}",))
        case e.Returned():
            return Line("value", f"the tool returned {quote(event.result)}", _writes(event))
        case e.Rejected():
            subject = f"the call of {event.tool}" if event.tool else "the result" if event.key else "the answer"
            said = "" if event.said is None else f" {quote(event.said)}"
            by = f" from {event.by}" if event.by else ""
            return Line("refused", f"refused {subject}{said}{by}", (event.reason, *_usage(event.usage)))
        case e.Faltered():
            outcome = {"refused": "failed", "unsent": "was not made", "unknown": "has an unknown outcome"}
            return Line("refused", f"the call {outcome[event.kind]}", (event.reason,))
        case e.Unreachable():
            return Line("refused", "no model answered", (event.reason,))
        case e.Postponed():
            return Line("wait", f"tries again at {format_time(event.until)}")
        case e.Joined():
            return Line("refused" if event.problem else "value", event.problem or f"child {event.index} finished")
        case e.Signalled():
            return _order(f"sent the event {event.name}", event)
        case e.Blocked():
            return Line("refused", f"blocked ({event.cause})", (event.reason,))
        case e.Retried():
            verdict = {None: "", True: ": the effect happened", False: ": the effect did not happen"}
            return _order(f"retried the run{verdict[event.happened]}", event)
        case e.Cancelled():
            return _order("cancelled the run", event)
        case e.Acknowledged():
            return _order("acknowledged the escalation", event)
        case e.Migrated():
            return _order(f"moved the run to another version, in {event.state}", event)
        case e.Forked():
            return Line("person", f"{event.by or 'someone'} forked run {event.of} here, at step {event.step}")
        case e.Finished():
            return Line("state", "escalated" if event.escalated else "finished", (event.text,) if event.text else ())
        case e.Claimed(recovered=True):
            return Line("note", "resumed after its worker stopped")
        case e.Ignored():
            return Line("note", "a message came too late", (event.reason,))
        case _:
            return None


def quote(value: Any) -> str:
    text = msgspec.json.format(msgspec.json.encode(value).decode(), indent=0)
    return text if len(text) <= _QUOTE_CHARACTERS else f"{text[:_QUOTE_CHARACTERS]}…"


def _order(what: str, event: e.Signalled | e.Retried | e.Cancelled | e.Acknowledged | e.Migrated) -> Line:
    return Line("person", f"{event.by or 'someone'} {what}", (f"why: {event.why}",) if event.why else ())


def _why_not(event: e.Moved) -> tuple[str, ...]:
    return tuple(f"not {target}: {guard} is false" for target, guard in event.why_not)


def _writes(event: e.Moved | e.Delayed | e.Contributed | e.Returned) -> tuple[str, ...]:
    absent = "no {}" if isinstance(event, e.Contributed) else "{} cleared"
    return (
        *(f"{name} = {quote(value)}" for name, value in event.values.items()),
        *(f"{name} += {quote(items)}" for name, items in event.appended.items()),
        *(absent.format(name) for name in getattr(event, "cleared", ())),
    )


def _arguments(args: Any) -> str:
    return (
        ", ".join(f"{name}={quote(value)}" for name, value in args.items()) if isinstance(args, dict) else quote(args)
    )


def _usage(usage: Usage | None) -> tuple[str, ...]:
    if usage is None:
        return ()
    passed_over = tuple(f"passed over {model}: {why}" for model, why in usage.failovers)
    if not (usage.input_tokens or usage.output_tokens):
        return passed_over
    cost = f", ${usage.cost_usd:.4f}" if usage.cost_usd else ""
    return (*passed_over, f"{usage.input_tokens} tokens in, {usage.output_tokens} out{cost}, {usage.latency_ms} ms")


def _values_read(workflow: Workflow, run: Run, edge_index: int) -> tuple[str, ...]:
    transitions = workflow.states[run.state].transitions
    if edge_index >= len(transitions):
        return ()
    names = {name for edge in transitions[: edge_index + 1] for guard in edge.guards for name in guard.reads}
    scope = {"context": run.context, "input": run.input if isinstance(run.input, dict) else {}}
    values = []
    for name in sorted(names):
        root, _, field = name.partition(".")
        if field and root in scope:
            values.append(f"{name} = {quote(scope[root][field])}" if field in scope[root] else f"{name} is absent")
        elif root == "now":
            values.append(f"now = {format_time(run.now)}")
    return (f"with {', '.join(values)}",) if values else ()
