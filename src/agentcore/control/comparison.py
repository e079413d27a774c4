"""Feeds one run's recorded contributions to another version, and finds the first place where it goes another way."""

from collections.abc import Collection, Iterator, Mapping
from itertools import zip_longest
from typing import Any, Literal, NamedTuple

import msgspec
from msgspec import Struct

from agentcore.control.journals import Rerun
from agentcore.core import events as e
from agentcore.core import outcomes as o
from agentcore.core.apply import fold
from agentcore.core.explain import quote
from agentcore.core.pending import wake_at
from agentcore.core.recorded import outcome_of
from agentcore.core.run import Run
from agentcore.errors import InputError, RefusedError
from agentcore.spec.workflow import Step, Workflow

Kind = Literal["edge", "value", "call", "request", "end", "unknown"]

_LOSSES = (b'"$excerpt"', b'"$unreadable"', b"[REDACTED_")


class Divergence(Struct):
    """Where a run first goes another way. For an edge, `was` and `now` are states. `detail` is about this run alone.

    The kind `unknown` says that the record cannot tell, and `now` says why.
    """

    id: str
    state: str
    was: str
    now: str
    kind: Kind
    detail: str = ""


class _Fact(NamedTuple):
    """What a decision did, as far as the world outside could tell."""

    state: str
    kind: Kind
    label: str
    values: Mapping[str, Any]
    note: str = ""


class _Untold(Exception):
    """The record lacks what the other version would need."""


_ASKS_AGENT = "asks the agent"


class Comparison:
    def __init__(self, run_id: str, versions: Mapping[str, Workflow], rerun: Rerun) -> None:
        self.old = Run(run_id)
        self._versions = versions
        self._rerun = rerun

    def feed(self, recorded: list[e.Event]) -> Divergence | None:
        """Make the next recorded decision again. After a divergence, the rerun stands just past it."""
        first, state = recorded[0], self.old.state
        if state and (divergence := self.wait_until(first.at - 1)) is not None:
            return divergence
        if isinstance(first, e.Started):
            state = first.state
        try:
            outcome = self._as_offered(first)
            decided = self._rerun.follow(first) if outcome is None else self._rerun.hear(outcome, first.at)
        except _Untold as untold:
            return Divergence(self.old.id, state, "", str(untold), "unknown")
        except (InputError, RefusedError) as error:
            if isinstance(first, e.Migrated):
                return Divergence(self.old.id, state, "", "it was migrated here", "unknown", str(error))
            what = "input " if isinstance(first, e.Started) else ""
            return Divergence(self.old.id, state, f"{what}accepted", f"{what}rejected", "value", str(error))
        fold(self.old.id, recorded, self.old)
        return None if decided == recorded else self._first_difference(state, recorded, decided)

    def wait_until(self, at: int) -> Divergence | None:
        """Fire a timer that only the other version has, if it is due by then."""
        due_at, state = wake_at(self._rerun.run), self.old.state
        if not 0 < due_at <= at or 0 < wake_at(self.old) <= due_at:
            return None
        return self._first_difference(state, [], self._rerun.hear(o.Tick(), due_at))

    def _first_difference(self, state: str, recorded: list[e.Event], decided: list[e.Event]) -> Divergence | None:
        # A field that only one version has changes nothing until something reads it.
        shared = self._versions[self.old.workflow].context.keys() & self._rerun.workflow.context.keys()
        start = decided[0].state if decided and isinstance(decided[0], e.Started) else state
        if start != state:
            return Divergence(self.old.id, state, f"starts in {state}", f"starts in {start}", "edge")
        for was, now in zip_longest(_facts(state, recorded, shared), _facts(state, decided, shared)):
            was = was or _Fact(now.state, now.kind, "waits", {})
            now = now or _Fact(was.state, was.kind, "waits", {})
            if was.label != now.label and now.label == _ASKS_AGENT:
                return Divergence(self.old.id, was.state, was.label, "it asks an agent something new", "unknown")
            if was.label != now.label:
                kind = was.kind if now.kind == "end" else now.kind
                return Divergence(self.old.id, was.state, was.label, now.label, kind, now.note or was.note)
            if changed := sorted(
                name for name in {*was.values, *now.values} if was.values.get(name) != now.values.get(name)
            ):
                detail = "; ".join(
                    f"{name}: {quote(was.values.get(name))} → {quote(now.values.get(name))}" for name in changed
                )
                label = f"{now.label}, with another {', '.join(changed)}"
                return Divergence(
                    self.old.id, was.state, was.label, label, "call" if now.kind == "call" else "value", detail
                )
        return None

    def _as_offered(self, first: e.Event) -> o.Outcome | None:
        """The outcome before any verdict on it, for the other version to reach its own. None if it had no verdict."""
        if isinstance(first, e.Started):
            recorded = self._versions[first.workflow].input
            for name, field in (self._rerun.version(first.workflow).input or {}).items():
                if recorded is not None and name not in recorded and field.required and field.default is None:
                    raise _Untold(f"the record has no input {name}")
        if not isinstance(first, e.Contributed | e.Rejected | e.Proposed | e.Returned | e.Joined):
            return None
        old_version, new_version = self._versions[self.old.workflow], self._rerun.workflow
        question, outcome = self.old.questions[first.request], outcome_of(first)
        if self.old.ended:
            return outcome
        old, new = (version.states[self.old.state].steps[question.step] for version in (old_version, new_version))
        if isinstance(first, e.Joined):
            if old.child and new.child and _child(old) != _child(new):
                raise _Untold(f"the child workflow {new.name}, or its result, has changed")
            return outcome
        if isinstance(first, e.Proposed):
            offered = old_version.states[self.old.state].tools
            return o.Reply(
                first.request, first.by, calls=_unjudged(first.calls, old_version, offered), usage=first.usage
            )
        tool = question.call.tool if question.call else None
        selects = _selects(old_version, old, tool), _selects(new_version, new, tool)
        if selects[0] != selects[1]:
            raise _Untold("a `select` has changed, and the record holds only what was selected")
        if isinstance(first, e.Returned):
            return outcome
        if added := [name for name in new.requirements if name not in old.requirements]:
            raise _Untold(f"nobody was asked for {', '.join(added)} here")
        if isinstance(first, e.Rejected):
            return _rejected_again(first, old, new, bool(selects[0])) or outcome
        values = _still_asked(_accepted_as_said(first, old, new), old, new)
        if isinstance(outcome, o.Result):
            return msgspec.structs.replace(outcome, value=values)
        assert isinstance(outcome, o.Reply | o.Answer)
        return msgspec.structs.replace(outcome, values=values)


def _accepted_as_said(event: e.Contributed, old: Step, new: Step) -> dict[str, Any]:
    values = {**event.values, **event.appended}
    said = event.said if isinstance(event.said, dict) else {}
    for name, value in values.items():
        if name not in new.writable:
            continue
        if name in said and not _is_lossy(said[name]):
            values[name] = said[name]
        elif _is_lossy(value) and not old.writable[name].hides <= new.writable[name].hides:
            raise _Untold(f"the record holds {name} only redacted")
    return values


def _rejected_again(event: e.Rejected, old: Step, new: Step, selects: bool) -> o.Outcome | None:
    """None where the recorded verdict must stand."""
    if event.kind not in ("field", "rule") or not (isinstance(event.said, dict) or event.key):
        return None
    if selects or _is_lossy(event.said):
        if _checks(old) != _checks(new):
            raise _Untold("the record holds the rejected answer only redacted, in part or before its `select`")
        return None
    said = _still_asked(event.said, old, new)
    if event.key:
        return o.Result(event.key, said, by=event.by)
    return o.Reply(event.request, event.by, said, last=event.last or not event.spent, usage=event.usage)


def _still_asked(said: Any, old: Step, new: Step) -> Any:
    if not isinstance(said, dict):
        return said
    return {name: value for name, value in said.items() if name in new.writable or name not in old.writable}


def _unjudged(calls: tuple[o.ToolUse, ...], old: Workflow, offered: Collection[str]) -> tuple[o.ToolUse, ...]:
    """A fault that the tool's own signature found stands. One that the workflow found is for it to find again."""
    return tuple(
        use
        if _is_lossy(use.args) or (use.tool in offered and old.tools[use.tool].parameters is None)
        else o.ToolUse(use.tool, use.args)
        for use in calls
    )


def _is_lossy(value: Any) -> bool:
    text = msgspec.json.encode(value)
    return any(mark in text for mark in _LOSSES)


def _checks(step: Step) -> tuple[Any, ...]:
    fields = {name: (field.schema, field.truncate, field.hides) for name, field in step.writable.items()}
    return fields, [rule.expression.text for rule in step.rules], [need.required for need in step.requirements.values()]


def _selects(workflow: Workflow, step: Step, tool: str | None) -> list[str]:
    if tool is None:
        return []
    selects = [workflow.tools[tool].select, *(need.select for need in step.requirements.values())]
    return [select.text for select in selects if select is not None]


def _child(step: Step) -> tuple[Any, ...]:
    assert step.child is not None
    return step.child.workflow.hash, step.child.result and step.child.result.text


def _facts(state: str, events: list[e.Event], shared: Collection[str]) -> Iterator[_Fact]:
    def writes(event: e.Contributed | e.Returned | e.Moved | e.Delayed) -> dict[str, Any]:
        written = {**dict.fromkeys(getattr(event, "cleared", ())), **event.values, **event.appended}
        return {name: value for name, value in written.items() if name in shared}

    for event in events:
        match event:
            case e.Contributed():
                label = "falls back" if event.via == "fallback" else "accepted"
                yield _Fact(state, "value", label, writes(event), quote({**event.values, **event.appended}))
            case e.Returned():
                yield _Fact(state, "value", "accepted", writes(event))
            case e.Rejected(tool=""):
                yield _Fact(state, "value", "rejected", {}, f"{quote(event.said)}: {event.reason}")
            case e.Rejected():
                yield _Fact(state, "call", f"refuses to call {event.tool}", {}, event.reason)
            case e.Called():
                yield _Fact(state, "call", f"calls {event.tool}", {**event.args, "place in the state": event.step})
            case e.Asked():
                whom = {"agent": _ASKS_AGENT, "user": f"asks {event.name}", "event": f"waits for {event.name}"}
                label = whom.get(event.source, f"starts {event.name}")
                yield _Fact(state, "request", label, {"step": event.step, "input": event.inputs})
            case e.Delayed():
                yield _Fact(state, "edge", "delays", {**writes(event), "end of the delay": event.until})
            case e.Moved():
                because = [f"not {target}: {guard} is false" for target, guard in event.why_not] + list(event.why)
                yield _Fact(state, "edge", event.to, writes(event), "; ".join(because))
                state = event.to
            case e.Blocked():
                yield _Fact(state, "end", f"blocked ({event.cause})", {}, event.reason)
            case e.Finished():
                yield _Fact(state, "end", "escalates" if event.escalated else "finishes", {})
